"""Finds the statements of the program that define a function, a class or a custom operator."""

from __future__ import annotations

import ast
import contextlib
import copy
import functools
import inspect
import linecache
import symtable
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from torch._library.custom_ops import CustomOpDef

from torchglass.formats.files import is_library

_REGISTERING = ("custom_op", "triton_op", "define", "impl", "register_")
"""How the functions of `torch.library` that build an operator begin."""


class Source(NamedTuple):
    node: ast.FunctionDef | ast.ClassDef | ast.Lambda
    scope: Mapping[str, Any]
    """The values of the names that it can use."""

    @property
    def name(self) -> str:
        return "anonymous" if isinstance(self.node, ast.Lambda) else self.node.name

    def named(self, name: str) -> ast.stmt:
        if isinstance(self.node, ast.Lambda):
            return ast.Assign([ast.Name(name)], self.node, lineno=0)
        (node := copy.copy(self.node)).name = name
        return node


def definition_of(value: Any) -> Source | None:
    """Return the source of a function or a class of the program's, unless it cannot be told from another."""
    if inspect.isclass(value):
        scope = getattr(sys.modules.get(value.__module__), "__dict__", {})
        nodes = _nodes(scope.get("__file__", ""))
        classes = [each for each in nodes if isinstance(each, ast.ClassDef) and each.name == value.__name__]
        return Source(classes[0], scope) if len(classes) == 1 else None
    function = value
    while function is not None and not (inspect.isfunction(function) and _nodes(function.__code__.co_filename)):
        function = getattr(function, "__wrapped__", None) or getattr(function, "fn", None)  # Triton's name for it.
    if function is None:
        return None
    code = function.__code__
    found = [
        each
        for each in _nodes(code.co_filename)
        if isinstance(each, ast.FunctionDef | ast.Lambda)
        and getattr(each, "name", "<lambda>") == code.co_name
        and min(part.lineno for part in (each, *getattr(each, "decorator_list", ()))) == code.co_firstlineno
    ]
    if len(found) != 1:
        return None
    node = copy.copy(found[0])
    if function is value and isinstance(node, ast.FunctionDef):  # This is what the decorators were given.
        node.decorator_list = []
    cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
    return Source(node, function.__globals__ | {name: cell.cell_contents for name, cell in cells})


@functools.cache
def _nodes(file: str) -> list[ast.AST]:
    if not file or is_library(file):
        return []
    with contextlib.suppress(SyntaxError):
        return list(ast.walk(ast.parse("".join(linecache.getlines(file)))))
    return []


def registrations(operator: str) -> list[ast.stmt]:
    """Return the statements of the main file that build an operator such as `mine.double`, in their order."""
    scope, found = vars(sys.modules["__main__"]), list[ast.stmt]()
    library, name = operator.split(".")
    subjects = {f"{library}::{name}", name, f"torch.ops.{operator}", f"torch.ops.{operator}.default"}
    subjects |= {
        key for key, each in scope.items() if type(each) is CustomOpDef and each._qualname == f"{library}::{name}"
    }
    statements = (each for each in _nodes(scope.get("__file__", "")) if isinstance(each, ast.stmt))
    for statement in sorted(statements, key=lambda each: each.lineno):
        if isinstance(statement, ast.FunctionDef):
            calls, bound = statement.decorator_list, [statement.name]
        elif isinstance(statement, ast.Expr | ast.Assign):
            calls, bound = [statement.value], [ast.unparse(each) for each in getattr(statement, "targets", ())]
        else:
            continue
        named = {subject for call in calls for subject in _subjects_of(call)}
        is_declared = any("custom_op" in ast.unparse(call) or "triton_op" in ast.unparse(call) for call in calls)
        if named & subjects or (is_declared and subjects.intersection(bound)):
            found.append(statement)
            subjects.update(bound if is_declared else ())
    return found


def _subjects_of(call: ast.expr) -> Iterator[str]:
    """Yield the texts and expressions that may say which operator a call or a decorator registers something for."""
    callee, arguments = call, list[ast.expr]()
    while isinstance(callee, ast.Call):
        arguments, callee = callee.args[:2], callee.func
    if ast.unparse(callee).rpartition(".")[2].startswith(_REGISTERING):
        yield ast.unparse(callee).rpartition(".")[0]
        for each in arguments:
            is_text = isinstance(each, ast.Constant) and isinstance(each.value, str)
            yield ast.literal_eval(each).partition("(")[0].partition(".")[0] if is_text else ast.unparse(each)


def free_names(text: str) -> list[str]:
    """Return the global names that some statements use and do not define."""
    tables = [top := symtable.symtable(text, "<script>", "exec")]
    for table in tables:
        tables += table.get_children()
    symbols = (each for table in tables for each in table.get_symbols() if table is top or each.is_global())
    defined = {each.get_name() for each in top.get_symbols() if each.is_assigned() or each.is_imported()}
    return sorted({each.get_name() for each in symbols if each.is_referenced()} - defined)


def _dotted_names(nodes: Sequence[ast.stmt]) -> list[str]:
    return sorted({ast.unparse(each) for node in nodes for each in ast.walk(node) if isinstance(each, ast.Attribute)})


def operators_named(nodes: Sequence[ast.stmt]) -> list[str]:
    paths = (each.split(".") for each in _dotted_names(nodes))
    return [".".join(path[2:]) for path in paths if len(path) == 4 and path[:2] == ["torch", "ops"]]


def submodules_named(nodes: Sequence[ast.stmt], scope: Mapping[str, Any]) -> list[str]:
    """Return the modules, such as `torch.utils.checkpoint`, that importing their package may not load."""
    modules = [each for each in _dotted_names(nodes) if each in sys.modules and each.partition(".")[0] in scope]
    return [each for each in modules if not any(m.startswith(f"{each}.") for m in modules)]
