"""The rows of the table, and which of them is the best."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from torchglass.tuning import settings
from torchglass.tuning.protocol import Choice

_START_NOISE = 0.15
"""The share by which two measurements of one compile may differ."""


@dataclass(eq=False)
class Row:
    choice: Choice
    name: str
    cold: float = 0
    warm: float = 0
    step: float | None = None
    """None if it was not timed."""
    low: float = 0
    high: float = 0
    peak_bytes: int = 0
    graphs: int = 0
    breaks: int = 0
    recompiles: int = 0
    compared: int = 0
    error: float | None = None
    limit: str | None = None
    """Why its results were not compared."""
    problem: str | None = None
    """What rules it out."""
    is_given_up: bool = False
    is_undecided: bool = False
    """Whether it was given up while it could still have won."""
    is_as_it_is: bool = False
    caveats: list[str] = field(default_factory=list)

    @property
    def is_usable(self) -> bool:
        return self.step is not None and not self.problem

    def total(self, steps: int) -> float:
        return self.cold + steps * (self.step or 0)


def beats(row: Row, other: Row, steps: int | None) -> bool:
    """Say whether one usable row is better than another by more than noise."""
    assert row.step is not None and other.step is not None
    # Both were timed against eager, so the error of their ratio is made of both of theirs.
    margin = math.hypot(row.high - row.step, other.step - other.low)
    start_margin = _START_NOISE * max(row.cold, other.cold)
    if steps is not None:
        return other.total(steps) - row.total(steps) > math.hypot(steps * margin, start_margin)
    return other.step - row.step > margin or (row.step - other.step <= margin and other.cold - row.cold > start_margin)


def best(rows: Sequence[Row], steps: int | None) -> Row | None:
    """Return the row with the least total time or, without a number of steps, with the fastest step.

    A tie goes to a safe row, to eager, and to fewer settings. Without a number of steps it goes to the earlier start.
    """
    if not (usable := [each for each in rows if each.is_usable]):
        return None
    first = min(usable, key=lambda each: each.total(steps) if steps else each.step or 0)
    tied = [each for each in usable if each is first or not beats(first, each, steps)]
    for plain in (each for each in usable if each.is_as_it_is or not (each.choice.regions or each.cold)):
        if beats(first, plain, steps):  # Another row can be within noise of both.
            tied = [each for each in tied if beats(each, plain, steps)]
    safe = [each for each in tied if not settings.is_unsafe(each.choice)] or tied
    if steps is None or any(not each.choice.regions and not each.cold for each in safe):
        safe = [each for each in safe if each.cold * (1 - _START_NOISE) <= min(each.cold for each in safe)]
    winner = min(safe, key=lambda each: (len(each.choice.settings), each.total(steps) if steps else each.step))
    as_it_is = next((each for each in usable if each.is_as_it_is), None)
    return as_it_is if as_it_is and as_it_is in tied and not beats(winner, as_it_is, steps) else winner


def best_from(rows: Sequence[Row]) -> dict[Row, int]:
    """Return, for each row that has the least total time for some length of the job, the shortest such length."""
    usable, found, steps = [each for each in rows if each.is_usable], {}, 1
    while usable:
        leader = min(usable, key=lambda each: (each.total(steps), each.step))
        found[leader], pace = steps, leader.step or 0
        usable = [each for each in usable if (each.step or 0) < pace]
        crossings = ((each.cold - leader.cold) / (pace - (each.step or 0)) for each in usable)
        steps = max(steps, math.floor(min(crossings, default=0))) + 1
    return found


def size_words(size: float) -> str:
    unit, name = next((each for each in ((1e9, "GB"), (1e6, "MB")) if size >= each[0]), (1e3, "kB"))
    return f"{size / unit:.3g} {name}" if size / unit < 999 else f"{size / unit:.0f} {name}"
