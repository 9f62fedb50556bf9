"""Small questions about Python's syntax trees."""

from __future__ import annotations

import ast
import bisect
import re
import warnings
from collections.abc import Iterable, Iterator

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
LOOPS = (ast.For, ast.While)
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
Function = ast.FunctionDef | ast.AsyncFunctionDef

_LONGEST_QUOTE = 60


def parse(text: str | bytes) -> ast.Module | None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def lone_line(code: str, line: int) -> str:
    """Return a program that has only this line, if that is a whole statement or the head of one."""
    head = "\n" * min(line - 1, 10**6) + re.sub(r"^el(?=if )", "", code)
    return head if parse(head) else f"{head}\n ..."


def statements_around(tree: ast.Module | None, line: int) -> list[ast.stmt]:
    """List the statements that have this line, outermost first. A definition has those of its decorators."""
    found: list[ast.AST] = [tree] if tree else []
    for outer in found:
        children: Iterable[ast.AST] = ast.iter_child_nodes(outer)
        if isinstance(outer, ast.Module):  # A file can have thousands of statements, and at most a few on one line.
            start = bisect.bisect_left(outer.body, line, key=lambda each: each.end_lineno or 0)
            children = outer.body[start : bisect.bisect_right(outer.body, line, key=lambda each: each.lineno) + 1]
        for node in children:
            parts = [node, *getattr(node, "decorator_list", ())] if isinstance(node, ast.stmt) else []
            if isinstance(node, ast.ExceptHandler | ast.match_case) or any(spans(each, line) for each in parts):
                found.append(node)
    return [node for node in found if isinstance(node, ast.stmt)]


def nodes_of(scope: ast.AST) -> Iterator[ast.AST]:
    """Yield the nodes of a scope, without the insides of its functions and classes."""
    pending = list(ast.iter_child_nodes(scope))
    while pending:
        yield (node := pending.pop())
        if not isinstance(node, (*FUNCTIONS, ast.ClassDef, ast.Lambda)):
            pending += ast.iter_child_nodes(node)


def calls_in(*nodes: ast.AST) -> Iterator[ast.Call]:
    """Yield the calls in the order in which they are made."""
    for node in nodes:
        yield from calls_in(*ast.iter_child_nodes(node))
        if isinstance(node, ast.Call):
            yield node


def names_in(*nodes: ast.AST) -> set[str]:
    return {each.id for node in nodes for each in ast.walk(node) if isinstance(each, ast.Name)}


def parameters_of(function: Function) -> list[str]:
    """List the parameters that take one argument each, in order."""
    return [each.arg for each in (*function.args.posonlyargs, *function.args.args, *function.args.kwonlyargs)]


def statements_of(function: Function) -> list[ast.stmt]:
    return function.body[1:] if ast.get_docstring(function) is not None else function.body


def spans(node: ast.stmt | ast.expr, line: int) -> bool:
    return node.lineno <= line <= (node.end_lineno or node.lineno)


def span_of(node: ast.stmt | ast.expr) -> tuple[int, int, int, int]:
    return node.lineno, node.col_offset, node.end_lineno or 0, node.end_col_offset or 0


def words_of(name: str) -> list[str]:
    return re.findall(r"[^\W\d]\w*", name)


def last_name(node: ast.expr) -> object:
    match node:
        case ast.Name(name) | ast.Attribute(_, name):
            return name
    return node.value if isinstance(node, ast.Constant) else None


def dotted(node: ast.AST) -> str:
    """Spell a variable, or a chain of attributes of one. Anything else gives nothing."""
    match node:
        case ast.Name(name):
            return name
        case ast.Attribute(owner, name) if start := dotted(owner):
            return f"{start}.{name}"
    return ""


def literal_number(node: ast.expr) -> float | None:
    try:
        value = ast.literal_eval(node)
    except (ValueError, TypeError):
        return None
    return value if type(value) in (int, float) else None


def method(owner: ast.expr, name: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Attribute(owner, name, ast.Load()), list(arguments), [])


def brief(node: ast.AST, otherwise: str) -> str:
    """Quote an expression in advice, unless it is too long for that."""
    return text if len(text := ast.unparse(node)) <= _LONGEST_QUOTE else otherwise
