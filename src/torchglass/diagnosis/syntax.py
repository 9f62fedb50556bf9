"""The program's source as syntax trees, for the lines that Dynamo does not name."""

from __future__ import annotations

import ast
import functools
import os
import re
import warnings
from pathlib import Path

from torchglass.dump.events import Place
from torchglass.dump.history import History

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_LONGEST_FILE = 2**20


def tree_of(history: History, place: Place) -> ast.Module | None:
    if place.file in history.sources:
        return _parse(history.sources[place.file])
    # A log has no source. Only a line number comes of the file on this machine, and only if it is the one quoted.
    try:
        if not (place.file.endswith(".py") and os.path.isfile(place.file)):
            return None
        text = Path(place.file).read_text("utf-8-sig") if os.path.getsize(place.file) <= _LONGEST_FILE else ""
    except (OSError, ValueError):
        return None
    line = "".join(text.split("\n")[place.line - 1 : place.line])
    return _parse(text) if place.code in line else None


@functools.lru_cache(4)
def _parse(text: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def definition(history: History, function: Place) -> ast.FunctionDef | ast.AsyncFunctionDef | None:
    tree = tree_of(history, function)
    candidates = (node for node in (ast.walk(tree) if tree else ()) if isinstance(node, FUNCTIONS))
    for node in candidates:
        begins_there = function.line in [each.lineno for each in (node, *node.decorator_list)]
        if begins_there and node.name == function.function.rpartition(".")[2]:
            return node
    return None


def first_mention(history: History, function: Place, name: str, since: int) -> Place | None:
    """The first line of a function that reads the most specific part of a name such as `self.config.mode`."""
    node = definition(history, function)
    reads = [each for statement in (node.body if node else ()) for each in ast.walk(statement)]
    for word in reversed(words_of(name)):
        lines = [each.lineno for each in reads if isinstance(each, ast.expr) and last_name(each) == word]
        if later := [line for line in lines if line >= since]:
            return Place(function.file, min(later))
    return None


def surroundings(history: History, line: Place) -> str | None:
    """What Dynamo cannot resume inside of, if the line is in one."""
    tree = tree_of(history, line)
    around = [
        node for node in (ast.walk(tree) if tree else ()) if isinstance(node, ast.stmt) and spans(node, line.line)
    ]
    for node in reversed(around):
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
