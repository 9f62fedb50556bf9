"""Chooses, from what the user's own run showed, which calls the second run tries."""

from __future__ import annotations

import json
import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from torchglass.dump.history import History
from torchglass.dump.measurements import Measured, Resources
from torchglass.formats.stacks import Place

_FILE = "schedule.json"
_HORIZON_SECONDS, _HORIZON_SHARE = 30, 0.1
"""Late calls are taken from this much of the run, whichever is more, counted from its first compiled call."""
_WORTH_WAITING_FOR = 0.05
"""A function that begins beyond the horizon is tried if it takes this share of the run."""
_MOST_COMPILING = 8
_LATE = (0.23, 0.49, 0.76, 1)
"""Uneven, so that they do not all fall on the same phase of a cycle."""
_TIMING_SECONDS = 3
"""For all functions together."""
_LEAST_CALLS_TO_TIME = 50
"""Timing one call and its lines runs it about this often, so a slow function has fewer calls timed."""


class Entry(NamedTuple):
    """What to try of one function."""

    compared: list[int]
    timed: list[int]
    """Those among them that are timed too, each for `seconds`."""
    seconds: float
    has_backward: bool
    is_on_all_ranks: bool


Schedule = dict[Place, Entry]


def for_run(histories: Sequence[History]) -> Schedule:
    """A function that is left out begins too late to wait for."""
    by_place = defaultdict(list)
    for each in (each for history in histories for each in history.of(Measured)):
        by_place[each.function].append(each)
    length = max((each.seconds for history in histories for each in history.of(Resources)), default=0)
    horizon = max(_HORIZON_SECONDS, _HORIZON_SHARE * length)
    processes = sum(bool(history.of(Measured)) for history in histories)
    total = sum(_total_seconds(ranks[0]) for ranks in by_place.values() if ranks[0].steady_calls) or math.inf
    return {
        place: _entry(
            ranks,
            horizon,
            min(1, _total_seconds(ranks[0]) / total) if ranks[0].steady_calls else 0,
            len(ranks) == processes,
        )
        for place, ranks in by_place.items()
        if ranks[0].first_call_at <= horizon or _total_seconds(ranks[0]) > _WORTH_WAITING_FOR * length
    }


def _entry(ranks: list[Measured], horizon: float, share: float, is_everywhere: bool) -> Entry:
    first, calls = ranks[0], min(each.calls for each in ranks)
    span = first.last_call_at - first.first_call_at
    last = calls if first.last_call_at <= horizon or span <= 0 else int(calls * (horizon - first.first_call_at) / span)
    last = max(last, min(calls, 4))
    compiling = sorted({number for each in ranks for number in each.compiling_calls if number <= last})
    affordable = int(_TIMING_SECONDS * 4 / (_LEAST_CALLS_TO_TIME * _seconds_a_call(first)))
    parts = _LATE[-max(1, affordable if share >= _WORTH_WAITING_FOR else 1) :]
    timed = sorted({max(1, round(last * part)) for part in parts})
    return Entry(
        sorted({1, *compiling[:_MOST_COMPILING], *timed}),
        timed,
        max(0.1, _TIMING_SECONDS * share / len(timed)),
        any(each.has_backward for each in ranks),
        is_everywhere and all(each.calls == calls for each in ranks),
    )


def _total_seconds(measured: Measured) -> float:
    return measured.calls * _seconds_a_call(measured)


def _seconds_a_call(measured: Measured) -> float:
    """A function that had no steady call is taken to be slow."""
    return measured.seconds / measured.steady_calls if measured.steady_calls and measured.seconds else 1


def write(schedule: Schedule, folder: Path) -> None:
    rows = [[place.file, place.line, place.function, *entry] for place, entry in schedule.items()]
    (folder / _FILE).write_text(json.dumps(rows))


def read(folder: Path) -> Schedule:
    return {Place(*row[:3]): Entry(*row[3:]) for row in json.loads((folder / _FILE).read_text())}
