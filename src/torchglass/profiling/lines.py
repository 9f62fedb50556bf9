"""Turns the times of a few traced calls into a time for each line, with a range."""

from __future__ import annotations

import statistics
from collections import defaultdict, deque
from collections.abc import Mapping

from torchglass.dump.measurements import LineTime
from torchglass.formats.stacks import Place
from torchglass.profiling.graph_lines import NOWHERE, Share

_MOST_LINES = 200
_MOST_CALLS = 32


class LineSamples:
    def __init__(self) -> None:
        self._calls: deque[dict[Place, float]] = deque(maxlen=_MOST_CALLS)
        self._shared: set[Place] = set()

    def add(self, seconds: Mapping[Share, float]) -> None:
        lines: defaultdict[Place, float] = defaultdict(float)
        for share, spent in seconds.items():
            self._shared.update(share if len(set(share)) > 1 else ())
            for place in share:
                lines[place] += spent / len(share)
        self._calls.append(lines)

    def lines(self, room: float) -> tuple[tuple[LineTime, ...], float]:
        """Return the costliest lines and the time of all kernels, which together take no more than `room`."""
        places = {place for call in self._calls for place in call}
        times = {place: _middle_and_range(sorted(call.get(place, 0) for call in self._calls)) for place in places}
        spent = sum(middle for middle, _, _ in times.values())
        scale = room / spent if 0 < room < spent else 1
        costliest = sorted(places - {NOWHERE}, key=lambda place: (-times[place][0], str(place)))[:_MOST_LINES]
        scaled = ((place, [round(each * scale, 9) for each in times[place]]) for place in costliest)
        lines = (LineTime(place, middle, place in self._shared, low, high) for place, (middle, low, high) in scaled)
        return tuple(lines), spent * scale


def _middle_and_range(times: list[float]) -> tuple[float, float, float]:
    """Return the median, and the two times between which it lies about nine times in ten."""
    outside = max(0, int(len(times) / 2 - 0.82 * len(times) ** 0.5))
    return statistics.median_low(times), times[outside], times[-1 - outside]
