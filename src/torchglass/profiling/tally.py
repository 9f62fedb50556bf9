"""Sums up the calls of one compiled callable, in a space that does not grow with their number."""

from __future__ import annotations

import random
from dataclasses import dataclass

from torchglass.dump.measurements import Measured
from torchglass.formats.stacks import Place
from torchglass.profiling import clock
from torchglass.profiling.clock import Moment
from torchglass.profiling.lines import LineSamples
from torchglass.profiling.tracer import LineTracer

_SAMPLE_SIZE = 100
_MOST_COMPILING = 16
_ALWAYS_TIMED = 32
_TRACED = frozenset((2, 7, 11, 24, *(4**power for power in range(2, 16))))
"""By their numbers among the calls that are warm."""


@dataclass(slots=True, eq=False)
class Call:
    tally: Tally
    number: int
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
    graph_spans: tuple[tuple[Moment, Moment], ...] = ()
    """These stand in for `graph_seconds` on a device, whose times are known only later."""
    is_running: bool = True
    inner_backward_began: Moment | None = None
    inner_backward_spans: tuple[tuple[Moment, Moment], ...] = ()
    """Of a backward that the call itself runs."""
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
        self._warm = self._steady = 0
        self._sums = [0.0] * 5
        self._backwards = 0.0
        self._has_backward = self.has_flex_attention = False
        self._sample: list[float] = []
        self._random = random.Random(0)
        self._lines = LineSamples()
        self._compiling: dict[int, None] = {}
        self.first_call_at = self.last_call_at = 0.0

    def has_compiled(self, call: Call) -> None:
        call.is_steady, self.cold = False, 1
        if len(self._compiling) < _MOST_COMPILING:
            self._compiling[call.number] = None

    def wants_trace(self) -> bool:
        self._warm += not self.cold
        return not self.cold and self._warm in _TRACED

    @property
    def is_always_timed(self) -> bool:
        return self._warm <= _ALWAYS_TIMED or bool(self.cold)

    @property
    def seconds_in_calls(self) -> float:
        return self.seconds_in_spans + self.untimed * self._backwards / (self._steady or 1)

    def add(self, call: Call) -> None:
        """Count a call whose backward, if it has one, is over."""
        forward, *rest = (clock.between(*span) for span in call.spans)
        seconds = forward + sum(rest)
        self._has_backward |= bool(rest)
        if not call.is_steady:
            return
        if call.tracer:
            self._lines.add(call.tracer.seconds)
            return
        guards = 0 if call.reached is None else call.reached - call.began
        eager = seconds if call.is_eager else 0
        backward = 0 if eager else sum(rest) + sum(clock.between(*span) for span in call.inner_backward_spans)
        graphs = call.graph_seconds + sum(clock.between(*span) for span in call.graph_spans)
        for index, part in enumerate((seconds, guards, graphs, backward, eager)):
            self._sums[index] += part
        self._steady += 1
        self._backwards += sum(rest)
        if len(self._sample) < _SAMPLE_SIZE:
            self._sample.append(seconds)
        elif (slot := int(self._random.random() * self._steady)) < _SAMPLE_SIZE:
            self._sample[slot] = seconds

    def event(self) -> Measured:
        total, guards, graphs, backward, eager = self._sums
        lines, kernels = self._lines.lines(room=(graphs + backward) / (self._steady or 1))
        return Measured(
            self.function,
            self.calls,
            self.eager_calls,
            self._steady,
            tuple(round(each, 9) for each in self._sample),
            *(total, guards, graphs, backward, eager),
            lines,
            kernels,
            compiling_calls=tuple(self._compiling),
            has_backward=self._has_backward,
            first_call_at=round(self.first_call_at, 6),
            last_call_at=round(self.last_call_at, 6),
            has_flex_attention=self.has_flex_attention,
        )
