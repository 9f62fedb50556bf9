"""Reads the program's source as syntax trees, to find the lines that Dynamo does not name."""

from __future__ import annotations

import ast
import functools
import re
import warnings

from torchglass.dump.events import Place
from torchglass.dump.history import History
from torchglass.dump.source_files import line_in, source_on_disk

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


def tree_of(history: History, place: Place) -> ast.Module | None:
    if place.file in history.sources:
        return _parse(history.sources[place.file])
    # A log has no source. Only a line number comes of the file on this machine, and only if it is the one quoted.
    text = source_on_disk(place.file)
    return _parse(text) if text and place.code in line_in(text, place.line) else None


def recorded_line(history: History, place: Place) -> str:
    return line_in(history.sources.get(place.file, ""), place.line)


def column(history: History, place: Place, name: str) -> int | None:
    """Return where a name stands on a recorded line, if it does so once; otherwise where the line's code begins."""
    if not (line := recorded_line(history, place)).strip():
        return None
    tree, name = tree_of(history, place) if name else None, name.rpartition(".")[2]
    around = statements_around(tree, place.line)
    statements = [each for each in around if each.lineno == place.line] or around[-1:]
    nodes = (node for each in statements for node in ast.walk(each) if isinstance(node, ast.Name | ast.Attribute))
    ends = {node.end_col_offset for node in nodes if node.end_lineno == place.line and last_name(node) == name}
    if len(ends) == 1:  # `ast` counts bytes.
        return len(line.encode()[: ends.pop()].decode(errors="replace")) - len(name) + 1
    return len(line) - len(line.lstrip()) + 1


@functools.lru_cache(16)
def _parse(text: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def statement_in(code: str, line: int) -> list[ast.stmt]:
    """Parse a line by itself, if it is a whole statement or the head of one."""
    head = "\n" * min(line - 1, 10**6) + re.sub(r"^el(?=if )", "", code)
    tree = _parse(head) or _parse(f"{head}\n ...")
    return tree.body[:1] if tree else []


def definition(history: History, function: Place) -> ast.FunctionDef | ast.AsyncFunctionDef | None:
    around = statements_around(tree_of(history, function), function.line)
    for node in (node for node in around if isinstance(node, FUNCTIONS)):
        begins_there = function.line in [each.lineno for each in (node, *node.decorator_list)]
        if begins_there and node.name == function.function.rpartition(".")[2]:
            return node
    return None


def first_mention(history: History, function: Place, name: str, since: int) -> Place | None:
    """Return the first line of a function that reads the most specific part of a name such as `self.config.mode`."""
    node = definition(history, function)
    reads = [each for statement in (node.body if node else ()) for each in ast.walk(statement)]
    for word in reversed(words_of(name)):
        lines = [each.lineno for each in reads if isinstance(each, ast.expr) and last_name(each) == word]
        if later := [line for line in lines if line >= since]:
            return Place(function.file, min(later))
    return None


def statements_around(tree: ast.Module | None, line: int) -> list[ast.stmt]:
    """List the statements that have this line, outermost first. A definition has those of its decorators."""
    found: list[ast.AST] = [tree] if tree else []
    for outer in found:
        for node in ast.iter_child_nodes(outer):
            parts = [node, *getattr(node, "decorator_list", ())] if isinstance(node, ast.stmt) else []
            if isinstance(node, ast.ExceptHandler | ast.match_case) or any(spans(each, line) for each in parts):
                found.append(node)
    return [node for node in found if isinstance(node, ast.stmt)]


def surroundings(history: History, line: Place) -> str | None:
    """Name what Dynamo cannot resume inside of, if the line is in one."""
    for node in reversed(
        [each for each in statements_around(tree_of(history, line), line.line) if spans(each, line.line)]
    ):
        if isinstance(node, FUNCTIONS):
            return (
                "a generator" if any(isinstance(each, ast.Yield | ast.YieldFrom) for each in ast.walk(node)) else None
            )
        if isinstance(node, ast.For | ast.While | ast.Try):
            return "a `try` block" if isinstance(node, ast.Try) else "a loop"
    return None


def spans(node: ast.stmt | ast.expr, line: int) -> bool:
    return node.lineno <= line <= (node.end_lineno or node.lineno)


def words_of(name: str) -> list[str]:
    return re.findall(r"[^\W\d]\w*", name)


def last_name(node: ast.expr) -> object:
    match node:
        case ast.Name(name) | ast.Attribute(_, name):
            return name
    return node.value if isinstance(node, ast.Constant) else None
