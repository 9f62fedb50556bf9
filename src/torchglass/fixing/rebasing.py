"""Carries a position from one version of a file to another, if the function around it is the same in both.

An edit's argument is about its function, so it holds wherever that function's text is unchanged.
"""

from __future__ import annotations

import ast
import bisect
import dataclasses
import difflib
import functools
from collections import defaultdict
from collections.abc import Iterator

from torchglass.analysis import syntax
from torchglass.fixing.rewriting import Clash
from torchglass.rules.edits import Anchor, Change, Declare, Precede, Unguard

_Span = tuple[int, int]
"""A first and a last line."""


def rebased(change: Change, old: str, new: str) -> Change:
    """Raises `Clash` if the code that the change is for differs between the two texts."""
    if old == new:
        return change
    if isinstance(change, Declare):
        return dataclasses.replace(change, before=line_in(new, old, change.before))
    first, last = change.anchor.start[0], change.anchor.end[0]
    starts, moves = _moves(old, new)
    index = bisect.bisect_right(starts, first) - 1
    end, shift = moves[index] if index >= 0 else (0, 0)
    if (first if isinstance(change, Precede) else last) > end:
        raise Clash("another edit changes the same function")

    def moved(anchor: Anchor) -> Anchor:
        return Anchor(
            (anchor.start[0] + shift, anchor.start[1]), (anchor.end[0] + shift, anchor.end[1]), anchor.is_expression
        )

    if isinstance(change, Unguard):
        return Unguard(moved(change.anchor), moved(change.test))
    return dataclasses.replace(change, anchor=moved(change.anchor))


def line_in(wanted: str, given: str, line: int) -> int:
    """Return roughly where a line of one text is in another. A line that differs counts as the start of its hunk."""
    for kind, start, end, other_start, _ in _hunks(given, wanted) if wanted != given else ():
        if start < line <= end:
            return other_start + (line - start if kind == "equal" else 1)
    return line


@functools.lru_cache(64)
def _hunks(old: str, new: str) -> list[tuple[str, int, int, int, int]]:
    return list(difflib.SequenceMatcher(None, old.split("\n"), new.split("\n")).get_opcodes())


@functools.lru_cache(64)
def _moves(old: str, new: str) -> tuple[list[int], list[tuple[int, int]]]:
    """List the first line of each piece that both texts have, and its last line with how far it has moved."""
    before, after = _pieces(old), _pieces(new)
    pairs = (
        pair
        for key, spans in before.items()
        if len(spans) == len(after[key])
        for pair in zip(spans, after[key], strict=True)
    )
    found = sorted((first, last, other - first) for (first, last), (other, _) in pairs)
    return [first for first, _, _ in found], [(last, shift) for _, last, shift in found]


def _pieces(text: str) -> defaultdict[object, list[_Span]]:
    lines, found = text.split("\n"), defaultdict[object, list[_Span]](list)

    def walk(body: list[ast.stmt], owner: str) -> Iterator[tuple[str, _Span]]:
        for statement in body:
            first = min(each.lineno for each in (statement, *getattr(statement, "decorator_list", ())))
            if isinstance(statement, ast.ClassDef):
                yield owner, (first, statement.lineno)
                yield from walk(statement.body, f"{owner}.{statement.name}")
            else:
                yield owner, (first, statement.end_lineno or first)

    tree = syntax.parse(text)
    for owner, (first, last) in walk(tree.body if tree else [], ""):
        found[owner, "\n".join(lines[first - 1 : last])].append((first, last))
    return found
