"""Chooses, from what the user's own run showed, which calls the second run tries."""

from __future__ import annotations

import json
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
_SLOW_CALL_SECONDS = 0.5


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
    total = sum(map(_total_seconds, (ranks[0] for ranks in by_place.values()))) or 1
    return {
        place: _entry(ranks, horizon, _total_seconds(ranks[0]) / total, len(ranks) == processes)
        for place, ranks in by_place.items()
        if ranks[0].first_call_at <= horizon or _total_seconds(ranks[0]) > _WORTH_WAITING_FOR * length
    }


def _entry(ranks: list[Measured], horizon: float, share: float, is_everywhere: bool) -> Entry:
    first, calls = ranks[0], min(each.calls for each in ranks)
    span = first.last_call_at - first.first_call_at
    last = calls if first.last_call_at <= horizon or span <= 0 else int(calls * (horizon - first.first_call_at) / span)
    last = max(last, min(calls, 4))
    compiling = sorted({number for each in ranks for number in each.compiling_calls if number <= last})
    is_slow = _total_seconds(first) / first.calls > _SLOW_CALL_SECONDS
    timed = sorted({max(1, round(last * part)) for part in (_LATE[-1:] if is_slow or share < 0.05 else _LATE)})
    return Entry(
        sorted({1, *compiling[:_MOST_COMPILING], *timed}),
        timed,
        max(0.05, _TIMING_SECONDS * share / len(timed)) if not is_slow else _TIMING_SECONDS,
        any(each.has_backward for each in ranks),
        is_everywhere and all(each.calls == calls for each in ranks),
    )


def _total_seconds(measured: Measured) -> float:
    return measured.calls * measured.seconds / (measured.steady_calls or 1)


def write(schedule: Schedule, folder: Path) -> None:
    rows = [[place.file, place.line, place.function, *entry] for place, entry in schedule.items()]
    (folder / _FILE).write_text(json.dumps(rows))


def read(folder: Path) -> Schedule:
    return {Place(*row[:3]): Entry(*row[3:]) for row in json.loads((folder / _FILE).read_text())}
