"""Defines edits. One names its node by content and not by position, so any choice of edits can be applied in order."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field

from torchglass.diagnosis.syntax import FUNCTIONS


class NotApplicable(Exception):
    """An edit cannot be made, or cannot be shown to keep the results. The message says why."""


@dataclass(frozen=True)
class Anchor:
    scope: str
    dump: str
    occurrence: int

    @classmethod
    def of(cls, node: ast.stmt | ast.expr, tree: ast.Module) -> Anchor:
        scope = next(scope for scope, each in _scoped(tree) if each is node)
        return cls(scope, dump := ast.dump(node), _alike(tree, scope, dump).index(node))

    def find(self, tree: ast.Module) -> ast.stmt | ast.expr | None:
        return next(iter(_alike(tree, self.scope, self.dump)[self.occurrence :]), None)


def _alike(tree: ast.Module, scope: str, dump: str) -> list[ast.stmt | ast.expr]:
    nodes = (node for within, node in _scoped(tree) if within == scope and dump.startswith(f"{type(node).__name__}("))
    return [node for node in nodes if isinstance(node, ast.stmt | ast.expr) and ast.dump(node) == dump]


def _scoped(node: ast.AST, scope: str = "") -> Iterator[tuple[str, ast.AST]]:
    yield scope, node
    inner = f"{scope}.{node.name}" if isinstance(node, (*FUNCTIONS, ast.ClassDef)) else scope
    for child in ast.iter_child_nodes(node):
        yield from _scoped(child, inner)


@dataclass(frozen=True)
class Replace:
    """Puts new text in the place of an expression, or of a statement and the `more` that follow it."""

    anchor: Anchor
    text: str
    more: int = 0


@dataclass(frozen=True)
class Remove:
    """Takes a statement out. Its comments go to the next one."""

    anchor: Anchor


@dataclass(frozen=True)
class Wrap:
    """Passes an expression to the function that `text` names."""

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


@dataclass(frozen=True)
class Declare:
    """Adds a statement after the imports, and before the top-level statement with this number among the others."""

    text: str
    before: int


NodeChange = Replace | Remove | Wrap | Pass | Decorate | Guard | Unguard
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
