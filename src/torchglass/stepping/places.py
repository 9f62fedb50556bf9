"""Relates a line of a generated file to the user's lines."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence

from torchglass.dump.events import Place, Stack
from torchglass.recording.sources import quote

_INNERMOST = 3

Visits = dict[tuple[str, int], object]
"""For a file and a line, which time it is that the program is there."""


@dataclasses.dataclass(frozen=True)
class Arrival:
    """What a generated line is the first of a run of lines to compute. Those are where a breakpoint stops."""

    lines: frozenset[tuple[str, int]]
    functions: frozenset[tuple[str, str]]
    """Each with its file, as the lines are."""


def arrivals(origins: Mapping[int, Sequence[Stack]], visits: Callable[[int], Visits]) -> dict[int, Arrival]:
    """Find the arrivals among the lines of one function. `visits` tells apart two rounds of a loop at one line."""
    found, before, earlier = {}, Arrival(frozenset(), frozenset()), Visits()
    for row in sorted(origins):
        places = [place for stack in origins[row] for place in stack]
        here = Arrival(frozenset((p.file, p.line) for p in places), frozenset((p.file, p.function) for p in places))
        now = visits(row)
        again = {line for line in now.keys() & earlier.keys() if now[line] != earlier[line]}
        found[row] = Arrival(here.lines - (before.lines - again), here.functions - before.functions)
        before, earlier = here, now
    return found


def add_wrapped_lines(found: dict[int, Arrival], file: str, first_lines: Mapping[int, int]) -> None:
    """Have a breakpoint on a later line of a wrapped statement stop at its first line, where the statement runs."""
    for row, first in first_lines.items():
        if row != first:
            known = found.get(first, Arrival(frozenset(), frozenset()))
            found[first] = Arrival(known.lines | {(file, row)}, known.functions)


def quoted(stacks: Iterable[Stack], libraries: tuple[str, ...], has_breakpoint: Callable[[Place], bool]) -> list[str]:
    """The user's lines in some stacks, callers first. Those in `libraries` count only if there are no others."""
    ordered = sorted(stacks, key=lambda stack: [(place.file, place.line) for place in stack])
    places = [place for stack in ordered for place in stack if place.line]
    own = [place for place in places if has_breakpoint(place) or not place.file.startswith(libraries)] or places
    lines = list(dict.fromkeys(map(quote, own)))
    # Of a deep stack, what matters is where it starts, where it ends, and what the user asked about.
    shown = {*lines[:1], *lines[-_INNERMOST:], *map(quote, filter(has_breakpoint, own))}
    result = []
    for is_shown, group in itertools.groupby(lines, shown.__contains__):
        run = list(group)
        result += run if is_shown or len(run) == 1 else [f"... {len(run)} more lines"]
    return result
