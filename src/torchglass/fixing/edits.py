"""Defines edits. Each names positions in the file as it was read, so no edit depends on another having been made."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from dataclasses import dataclass, field

Position = tuple[int, int]
"""A line and a column, which `ast` counts in bytes of UTF-8."""


class NotApplicable(Exception):
    """An edit cannot be made, or cannot be shown to keep the results. The message says why."""


@dataclass(frozen=True)
class Anchor:
    """The place of an expression, or of one or more statements that follow each other."""

    start: Position
    end: Position
    is_expression: bool

    @classmethod
    def of(cls, *nodes: ast.stmt | ast.expr) -> Anchor:
        first, last = nodes[0], nodes[-1]
        end = last.end_lineno or 0, last.end_col_offset or 0
        return cls((first.lineno, first.col_offset), end, isinstance(first, ast.expr))

    def contains(self, other: Anchor) -> bool:
        return self.start <= other.start and other.end <= self.end


@dataclass(frozen=True)
class Replace:
    """Puts new text in the place of an expression or of statements."""

    anchor: Anchor
    text: str


@dataclass(frozen=True)
class Remove:
    """Takes a statement out. Its comments go to the next one."""

    anchor: Anchor


@dataclass(frozen=True)
class Insert:
    """Adds statements above a statement."""

    anchor: Anchor
    text: str


@dataclass(frozen=True)
class Undecorate:
    """Takes out the decorator that has this expression."""

    anchor: Anchor


@dataclass(frozen=True)
class Wrap:
    """Makes an expression the first argument of the call `text`."""

    anchor: Anchor
    text: str


@dataclass(frozen=True)
class Pass:
    """Gives a call, or a bare decorator, the keyword argument `text`."""

    anchor: Anchor
    text: str


@dataclass(frozen=True)
class Decorate:
    anchor: Anchor
    text: str


@dataclass(frozen=True)
class Guard:
    """Puts a statement under an `if`."""

    anchor: Anchor
    test: str


@dataclass(frozen=True)
class Unguard:
    """Puts the body of an `if` in its place."""

    anchor: Anchor
    test: Anchor


@dataclass(frozen=True)
class Declare:
    """Adds a statement after the imports, and above the line `before`."""

    text: str
    before: int


NodeChange = Replace | Remove | Insert | Wrap | Pass | Decorate | Undecorate | Guard | Unguard
Change = NodeChange | Declare


@dataclass(frozen=True)
class Edit:
    file: str
    changes: tuple[Change, ...]
    what: str = field(compare=False)
    """What it does, as in "pass dynamic=True"."""
    caveat: str = field(default="", compare=False)
    """What it changes besides the compile. An edit that has one is unsafe."""
    selections: tuple[str, ...] = field(default=(), compare=False)
    """Its lines whose `torch.where` must choose between tensors of one dtype and shape."""


def changes_by_file(edits: Iterable[Edit]) -> dict[str, tuple[Change, ...]]:
    """Collect the changes for each file. One that several edits share is listed once."""
    found: dict[str, tuple[Change, ...]] = {}
    for edit in edits:
        found[edit.file] = tuple(dict.fromkeys((*found.get(edit.file, ()), *edit.changes)))
    return found
