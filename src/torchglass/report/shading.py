"""Works out which lines of a file ran compiled, and which eagerly. A line with no evidence is neither."""

from __future__ import annotations

import ast
import functools
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


@dataclass
class Evidence:
    """What the record shows of one file."""

    traced: set[int] = field(default_factory=set)
    """Lines that left a node in a graph, or called what did."""
    exported: set[int] = field(default_factory=set)
    """The same for a graph of `torch.export`, which has not run."""
    callers: set[int] = field(default_factory=set)
    """Lines that called a function which was compiled by itself."""
    breaks: set[int] = field(default_factory=set)
    abandoned: set[int] = field(default_factory=set)
    """Lines from which the rest of a function ran uncompiled."""
    failed: set[int] = field(default_factory=set)
    """Lines at which a frame begins whose compile raised. The record does not say whether it then ran eagerly."""


@dataclass(frozen=True)
class _Statement:
    lines: range
    """Without those of the statements in it."""
    before: _Statement | None
    """The one that always runs before it in its function: the previous in its block, or the head of that block."""


def shades(text: str | None, evidence: Evidence) -> dict[int, str]:
    """Return the shade of each line: "compiled", "exported", "eager", "both" or "failed"."""
    statements, functions = _outline(text or "")

    def whole(lines: Iterable[int]) -> set[int]:
        return {each for line in lines for each in (statements[line].lines if line in statements else (line,))}

    def onwards(starts: Iterable[int]) -> Iterator[int]:
        for start in starts:
            around = min((lines for lines in functions if start in lines), key=len, default=range(start, start + 1))
            yield from range(start, around.stop)

    breaks = whole(evidence.breaks)
    eager = breaks.union(onwards(evidence.abandoned))
    compiled = whole(evidence.traced)
    for line in evidence.traced:  # Dynamo got there by way of the statements before it, tensors or none.
        statement = statements.get(line)
        while statement and (statement := statement.before) and statement.lines.start not in compiled:
            if statement.lines.start not in breaks:
                compiled.update(statement.lines)
    layers = {
        "failed": onwards(evidence.failed),
        "exported": whole(evidence.exported),
        "compiled": compiled,
        "eager": eager,
        "both": (compiled | whole(evidence.callers)) & eager,
    }
    return {line: shade for shade, lines in layers.items() for line in lines}


@functools.lru_cache(64)
def _outline(text: str) -> tuple[dict[int, _Statement], list[range]]:
    """Return the statement that each line is part of, and the lines of each function."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return {}, []
    statements: dict[int, _Statement] = {}
    functions = []
    blocks: list[tuple[list[ast.stmt], _Statement | None]] = [(tree.body, None)]
    while blocks:
        block, before = blocks.pop()
        for node in block:
            inner, end = list(_blocks_in(node)), (node.end_lineno or node.lineno) + 1
            own = range(node.lineno, max(inner[0][0].lineno, node.lineno + 1) if inner else end)
            statement = _Statement(own, before)
            statements.update(dict.fromkeys(own, statement))
            if isinstance(node, _DEFINITIONS):
                functions.append(range(min(each.lineno for each in (node, *node.decorator_list)), end))
                blocks.append((node.body[ast.get_docstring(node, clean=False) is not None :], None))
            else:
                blocks += [(each, statement) for each in inner]
            before = statement
    return statements, functions


def _blocks_in(node: ast.AST) -> Iterator[list[ast.stmt]]:
    for name in ("body", "handlers", "cases", "orelse", "finalbody"):
        parts = getattr(node, name, None)
        if parts and isinstance(parts[0], ast.stmt):
            yield parts
        else:
            yield from (part.body for part in parts or ())
