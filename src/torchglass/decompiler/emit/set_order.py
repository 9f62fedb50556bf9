"""Finds an order of writing the items of a constant set in which the set iterates as the bytecode's does.

A set iterates in the order of its hash table. Where two items want one slot, that order depends on which came first,
and the constant does not record it. So orders are tried, on real sets.
"""

from __future__ import annotations

import ast
import itertools
import random
import warnings
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

from ..verify.values import constant_key, copied_layout

_REBUILDS = (2, 3, 1)
"""How often a compiler may build the set, each time from the last: to fold it, to merge it, and to intern strings."""
_TRIES_PER_ITEM = 25
_MOST_TRIES = 2_000
_ATTEMPTS = 40
"""How often to start the search for an order that is sure to exist."""

View = Callable[[frozenset[Any]], Sequence[Any]]
"""What one use of a constant set can see of its order, as a sequence of its items."""


def iterated(items: frozenset[Any]) -> Sequence[Any]:
    """What a `for` sees."""
    return [*items]


def copied(items: frozenset[Any]) -> Sequence[Any]:
    """What a set display sees. The new set has a table of its own."""
    return [*{*items}]


def sorted_items(items: Iterable[Any]) -> list[Any]:
    """Sort the items in the same way in every process, although the hashes of strings vary."""
    return sorted(items, key=lambda item: (0, item, "") if isinstance(item, int) else (1, 0, repr(item)))


def display_order(
    wanted: frozenset[Any], views: Collection[View], spell: Callable[[Any], ast.expr]
) -> list[Any] | None:
    """Give the items in an order whose display compiles to a set that each of the `views` sees as it sees `wanted`."""
    start = sorted_items(wanted)
    if not views:
        return start
    texts = {id(item): ast.unparse(spell(item)) for item in start}

    def compiled(order: list[Any]) -> frozenset[Any]:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            code = compile(f"_ in {{{', '.join(texts[id(item)] for item in order)}}}", "<set>", "eval")
        return next(constant for constant in code.co_consts if type(constant) is frozenset)

    first = compiled(start)
    if _alike(first, wanted, views):
        return start
    for rebuilds in _REBUILDS:
        if constant_key(_built(start, rebuilds)) == constant_key(first):
            order = _search(wanted, views, rebuilds)
            if order and _alike(compiled(order), wanted, views):
                return order
    return None


def insertion_order(wanted: frozenset[Any]) -> list[Any] | None:
    """Give the items in an order in which adding them to an empty set gives one that is copied as `wanted` is."""
    return _search(wanted, [copied], rebuilds=1, attempts=_ATTEMPTS)


def _built(order: list[Any], rebuilds: int) -> frozenset[Any]:
    result = frozenset(order)
    for _ in range(rebuilds - 1):
        result = frozenset([*result])
    return result


def _alike(found: frozenset[Any], wanted: frozenset[Any], views: Collection[View]) -> bool:
    same_order = all(view(found) == view(wanted) for view in views)
    return same_order and (copied not in views or copied_layout(found) == copied_layout(wanted))


def _search(wanted: frozenset[Any], views: Collection[View], rebuilds: int, attempts: int = 1) -> list[Any] | None:
    """Move one item at a time, and keep each move that leaves no more items out of place."""
    goals = [(view, view(wanted)) for view in (iterated, copied) if view in views]

    def misplaced(order: list[Any]) -> list[Any] | None:
        built = _built(order, rebuilds)
        wrong = [item for view, goal in goals for item in _out_of_place(view(built), goal)]
        return None if not wrong and _alike(built, wanted, views) else wrong

    starts = [sorted_items(wanted), [*wanted]]
    for order in starts:
        if misplaced(order) is None:
            return order
    chance = random.Random(0)
    for order in itertools.islice(itertools.cycle(reversed(starts)), attempts):
        wrong = misplaced(order)
        for _ in range(min(_TRIES_PER_ITEM * len(order), _MOST_TRIES)):
            assert wrong is not None
            moved = chance.choice(wrong if wrong and chance.random() < 0.8 else order)
            trial = [item for item in order if item is not moved]
            trial.insert(chance.choice((0, len(trial), chance.randrange(len(order)))), moved)
            if (left := misplaced(trial)) is None:
                return trial
            if len(left) <= len(wrong) or chance.random() < 1 / len(order):  # A rare bad move leaves a dead end.
                order, wrong = trial, left
    return None


def _out_of_place(found: Sequence[Any], goal: Sequence[Any]) -> list[Any]:
    """List the items that come before another item than they should."""
    following = dict(itertools.pairwise(map(id, found)))
    return [item for item, after in itertools.pairwise(goal) if following.get(id(item)) != id(after)]
