"""Reads the program's own files from inside its process."""

from __future__ import annotations

import ast
import functools
import itertools
import os
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from torchglass.analysis.syntax import last_name, spans
from torchglass.formats.files import is_library
from torchglass.trials.variation import Variation

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
LOOPS = (ast.For, ast.While)
running: dict[str, dict[str, Any]] = {}
"""The globals of each file that was seen on the stack. A script has lost its `__file__` by the time that it exits."""


@functools.cache
def tree_of(file: str) -> ast.Module:
    """Parse the text that is running. A file that cannot be read counts as empty."""
    text = Variation.of_this_process().sources.get(os.path.realpath(file), file)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(Path(text).read_bytes())
    except (OSError, SyntaxError, ValueError):
        return ast.Module([], [])


def text_of(file: str, node: ast.stmt | ast.expr) -> str:
    """Return a node as it is written if it is on one line, and as Python would write it if not."""
    if node.lineno == node.end_lineno:
        line = Path(file).read_bytes().removeprefix(b"\xef\xbb\xbf").splitlines()[node.lineno - 1]
        if line.isascii():
            return line[node.col_offset : node.end_col_offset].decode()
    return ast.unparse(node)


def users_scopes() -> dict[str, dict[str, Any]]:
    """Return the globals of each of the program's own files that is loaded, by its real path."""
    scopes = (getattr(module, "__dict__", {}) for module in list(sys.modules.values()))
    files = ((each.get("__file__"), each) for each in scopes)
    return running | {
        os.path.realpath(file): scope
        for file, scope in files
        if isinstance(file, str) and file.endswith(".py") and not is_library(file) and os.path.isfile(file)
    }


def calls_in(files: list[str]) -> Iterator[tuple[str, ast.Call]]:
    return ((file, node) for file in files for node in ast.walk(tree_of(file)) if isinstance(node, ast.Call))


def called_names(files: list[str]) -> set[object]:
    return {last_name(call.func) for _, call in calls_in(files)}


def names_in(node: ast.AST, context: type[ast.expr_context]) -> list[str]:
    found = (each for each in ast.walk(node) if isinstance(each, ast.Name) and isinstance(each.ctx, context))
    return list(dict.fromkeys(each.id for each in sorted(found, key=lambda each: (each.lineno, each.col_offset))))


def unused_name(file: str, wanted: str, line: int | None = None) -> str:
    """Return a name that the file does not have. For use at a line, the variables of other functions do not count."""
    names = itertools.chain([wanted], (f"{wanted}_{number}" for number in itertools.count(2)))
    used = _names_within(tree_of(file), line)
    return next(name for name in names if name not in used)


def _names_within(node: ast.AST, line: int | None) -> set[object]:
    inner = {name for child in ast.iter_child_nodes(node) for name in _names_within(child, line)}
    is_other_function = isinstance(node, FUNCTIONS) and line is not None and not spans(node, line)
    if is_other_function and not any(isinstance(each, (ast.Global, *FUNCTIONS)) for each in list(ast.walk(node))[1:]):
        inner -= set(names_in(node, ast.Store))
    return inner | {getattr(node, field, None) for field in ("id", "name", "asname", "arg")}


def is_dotted(node: ast.expr) -> bool:
    return isinstance(node, ast.Name) or (isinstance(node, ast.Attribute) and is_dotted(node.value))


def place_words(file: str, line: int) -> str:
    return f"{os.path.basename(file)}:{line}"
