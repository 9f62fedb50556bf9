"""Finds the lines that give a variable, an attribute or a container its new state."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from torchglass.analysis import operations
from torchglass.analysis.modules import Module
from torchglass.analysis.names import qualified
from torchglass.analysis.program import Program
from torchglass.analysis.syntax import FUNCTIONS, LOOPS, Function, last_name, spans
from torchglass.formats.stacks import Place


def stores_of(program: Program, attribute: str, *, at_creation: bool = False) -> list[Place]:
    """List the lines of the recorded source that assign an attribute: those in an `__init__`, or else the others."""
    places = []
    for module in program.modules_with(attribute) if attribute else ():
        functions = (
            each for name, named in module.functions.items() if (name == "__init__") == at_creation for each in named
        )
        lines = {line for function in functions for line in lines_assigning(function, {attribute}, as_member=True)}
        places += [Place(module.file, line) for line in sorted(lines)]
    return places


def between_calls(module: Module, line: int, names: set[str], as_member: bool) -> int | None:
    """Find what runs again between two calls on a line: an assignment in a loop around it, or else in a method."""
    loops = [node for node in module.nodes if isinstance(node, LOOPS) and spans(node, line)]
    functions = [node for node in module.nodes if isinstance(node, FUNCTIONS)]
    for loop in reversed(loops):
        if lines := set(lines_assigning(loop, names, as_member)):
            return min(lines, key=lambda each: (each > line, abs(each - line)))
    enclosing: ast.AST = next((each for each in reversed(functions) if spans(each, line)), module.tree)
    inner = [each for each in functions if each is not enclosing and not spans(each, line)]
    local = {each for each in lines_assigning(enclosing, names, as_member) if not any(spans(f, each) for f in inner)}
    if earlier := [each for each in local if each < line and (as_member or len(local) > 1)]:
        return max(earlier)
    elsewhere = {
        each
        for function in functions
        if function.name != "__init__" and (as_member or declares_outside(function, names))
        for each in lines_assigning(function, names, as_member)
    }
    return elsewhere.pop() if len(elsewhere) == 1 else None


def declares_outside(function: Function, names: set[str]) -> bool:
    return any(isinstance(node, ast.Global | ast.Nonlocal) and names & {*node.names} for node in function.body)


def lines_assigning(scope: ast.AST, names: set[str], as_member: bool) -> Iterator[int]:
    for node in ast.walk(scope):
        match node:
            case ast.Name(name, ast.Store()) if not as_member and name in names:
                yield node.lineno
            case ast.Attribute(_, name, ast.Store() | ast.Del()) if as_member and name in names:
                yield node.lineno
            case ast.Subscript(owner, key, ast.Store() | ast.Del()) if {last_name(owner), last_name(key)} & names:
                yield node.lineno
            case ast.Call(ast.Attribute(owner, method)) if method in operations.MUTATORS and last_name(owner) in names:
                yield node.lineno
            case ast.Call(ast.Attribute(_, "train" | "eval")) if "training" in names:
                yield node.lineno
            case ast.Call(ast.Attribute(_, "register_buffer"), [ast.Constant(name), *_]) if name in names:
                yield node.lineno
            case ast.Call(function, [_, ast.Constant(name), _]) if qualified(function) == "builtins.setattr":
                yield from [node.lineno] if name in names else ()
