"""Follows the look-ups in Dynamo's code back to the program's objects, and names its locals after what they hold."""

from __future__ import annotations

import ast
import re
from collections import Counter
from collections.abc import Iterable, Mapping

from ..syntax.trees import in_order

Path = tuple[str | int, ...]
"""A variable, and then attributes and keys."""

TABLES = ("_modules", "_parameters", "_buffers", "__dict__")
"""A key of one of these is an attribute to the user."""
_CALLS = {"record_pregraph_bytecode_enter": "profiler_mark"}
_DISPLAYS: dict[type, str] = {ast.List: "values", ast.Tuple: "values", ast.Dict: "mapping"}


def assigned_once(body: list[ast.stmt]) -> dict[str, ast.expr]:
    """Return the value of each variable that has a single assignment, in order."""
    nodes = in_order(body)
    stores = Counter(node.id for node in nodes if type(node) is ast.Name and type(node.ctx) is ast.Store)
    return {
        target.id: node.value
        for node in nodes
        if type(node) is ast.Assign
        for target in node.targets
        if type(target) is ast.Name and stores[target.id] == 1
    }


def paths_of(values: Mapping[str, ast.expr]) -> dict[str, Path]:
    """Return where each variable's value was read from. One that was computed has the empty path."""
    paths: dict[str, Path] = {}
    for name, value in values.items():
        paths[name] = (name,) if name.startswith("graph_out_") else path_of(value, paths)
    return paths


def path_of(value: ast.expr, known: Mapping[str, Path]) -> Path:
    match value:
        case ast.Name(name):
            return known.get(name, (name,))
        case ast.Attribute(owner, step) | ast.Subscript(owner, ast.Constant(str() | int() as step)):
            return (*start, step) if (start := path_of(owner, known)) else ()
    return ()


def suggested_names(body: list[ast.stmt], wanted: Iterable[str]) -> dict[str, str]:
    """Name each of these variables: by the shortest end of its path that no other has, or else by its value."""
    values = assigned_once(body)
    paths = paths_of(values)
    words = {name: _words(paths[name]) for name in wanted if paths.get(name)}
    endings = Counter(each[start:] for each in set(words.values()) for start in range(len(each)))
    names = {name: _shortest(each, endings, paths[name]) for name, each in words.items()}
    for name in wanted:
        if name not in names and name in values and (word := _word_for(values[name], paths)):
            names[name] = word
    return {name: word for name, word in names.items() if word and word.isascii()}


def _words(path: Path) -> tuple[str, ...]:
    first = re.sub(r"^__import_(\w+_dot_)?", "", re.sub(r"^graph_out_\d+$", "output", str(path[0])))
    steps = [first, *(step for step in path[1:-1] if step not in TABLES), *path[1:][-1:]]
    return tuple(re.sub(r"\W+", "_", str(step)).strip("_") for step in steps)


def _shortest(words: tuple[str, ...], endings: Counter[tuple[str, ...]], path: Path) -> str:
    needs_owner = not set(TABLES).isdisjoint(path[-2:])
    for start in reversed(range(1, len(words) - needs_owner)):
        if endings[words[start:]] == 1 and words[start][:1].isalpha():
            return "_".join(words[start:])
    return "_".join(words)


def _word_for(value: ast.expr, paths: Mapping[str, Path]) -> str | None:
    if not isinstance(value, ast.Call):
        return _DISPLAYS.get(type(value))
    if not (callee := path_of(value.func, paths)):
        return None
    word = _words(callee)[-1]
    if word.endswith("new") and value.args and (made := path_of(value.args[0], paths)):
        return f"new_{_words(made)[-1]}"
    return _CALLS.get(word, f"{word}_result")
