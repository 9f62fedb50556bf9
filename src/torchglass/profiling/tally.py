"""Sums up the calls of one compiled callable, in a space that does not grow with their number."""

from __future__ import annotations

import random
from collections import defaultdict
from dataclasses import dataclass

from torchglass.dump.measurements import LineTime, Measured
from torchglass.formats.stacks import Place
from torchglass.profiling import clock
from torchglass.profiling.clock import Moment
from torchglass.profiling.graph_lines import NOWHERE, Share
from torchglass.profiling.tracer import LineTracer

_SAMPLE_SIZE = 100
_MOST_LINES = 200
_ALWAYS_TIMED = 32
_TRACED = frozenset((2, 7, *(4**power for power in range(2, 16))))
"""By their numbers among the calls that are warm."""


@dataclass(slots=True, eq=False)
class Call:
    tally: Tally
    start: Moment | None
    """None for a call that is only counted."""
    compiles: int
    """The meter's count when the call began."""
    began: float
    first_node: int = 0
    tracer: LineTracer | None = None
    reached: float | None = None
    """When its first graph began."""
    is_eager: bool = False
    """Whether it ran no compiled code."""
    graph_seconds: float = 0
    spans: tuple[tuple[Moment, Moment], ...] = ()
    """The forward, and then each part of its backward."""
    is_steady: bool = True
    graph_nodes: tuple[object, ...] = ()
    """The autograd nodes of its graphs' outputs, until it ends. They stand in for a result that cannot be seen."""


class Tally:
    def __init__(self, function: Place) -> None:
        self.function = function
        self.calls = self.eager_calls = 0
        self.cold = 1
        """How many of the next calls only warm up."""
        self.seconds_in_spans = 0.0
        self.untimed = 0
        """How many calls had their backward, if any, left out of that."""
        self._warm = self._steady = self._traced = 0
        self._sums = [0.0] * 5
        self._backwards = 0.0
        self._sample: list[float] = []
        self._random = random.Random(0)
        self._shares: defaultdict[Share, float] = defaultdict(float)
        self._slowest: dict[Share, float] = {}

    def wants_trace(self) -> bool:
        self._warm += not self.cold
        return not self.cold and self._warm in _TRACED

    @property
    def is_always_timed(self) -> bool:
        return self._warm <= _ALWAYS_TIMED or bool(self.cold)

    @property
    def seconds_in_calls(self) -> float:
        return self.seconds_in_spans + self.untimed * self._backwards / (self._steady or 1)

    def add(self, call: Call, is_compiler_on: bool) -> None:
        """Count a call whose backward, if it has one, is over."""
        forward, *rest = (clock.between(*span) for span in call.spans)
        seconds = forward + sum(rest)
        if not call.is_steady:
            return
        if call.tracer:
            self._add_lines(call.tracer)
            return
        guards = 0 if call.reached is None else call.reached - call.began
        eager = seconds if call.is_eager and is_compiler_on else 0
        for index, part in enumerate((seconds, guards, call.graph_seconds, 0 if eager else sum(rest), eager)):
            self._sums[index] += part
        self._steady += 1
        self._backwards += sum(rest)
        if len(self._sample) < _SAMPLE_SIZE:
            self._sample.append(seconds)
        elif (slot := int(self._random.random() * self._steady)) < _SAMPLE_SIZE:
            self._sample[slot] = seconds

    def _add_lines(self, tracer: LineTracer) -> None:
        self._traced += 1
        spent = sum(tracer.seconds.values())
        if spent > sum(self._slowest.values()):
            self._slowest = dict(tracer.seconds)
        for share, seconds in tracer.seconds.items():
            self._shares[share] += seconds

    def _lines(self) -> dict[Place, float]:
        """Return each line's time in one call. Of three traced calls or more, the slowest is taken to be disturbed."""
        left_out = self._slowest if self._traced >= 3 else {}
        lines: defaultdict[Place, float] = defaultdict(float)
        for share, seconds in self._shares.items():
            for place in share:
                lines[place] += (seconds - left_out.get(share, 0)) / len(share) / (self._traced - bool(left_out))
        # Tracing slows a call, so the lines are scaled to fit into what the graphs take in the other calls.
        _, _, graphs, backward, _ = self._sums
        room, spent = (graphs + backward) / (self._steady or 1), sum(lines.values())
        scale = room / spent if graphs and room < spent else 1
        return {place: max(0, seconds * scale) for place, seconds in lines.items()}

    def event(self) -> Measured:
        seconds = self._lines()
        shared = {place for share in self._shares if len(set(share)) > 1 for place in share}
        costliest = sorted((at for at in seconds if at != NOWHERE), key=seconds.__getitem__, reverse=True)[:_MOST_LINES]
        lines = tuple(LineTime(at, round(seconds[at], 9), at in shared) for at in costliest)
        sample = tuple(round(each, 9) for each in self._sample)
        total, guards, graphs, backward, eager = self._sums
        counts = self.calls, self.eager_calls, self._steady
        return Measured(
            self.function, *counts, sample, total, guards, graphs, backward, eager, lines, sum(seconds.values())
        )
