"""Turns a process's measurements into verdicts: how fast each function is, against eager, and where its time goes."""

from __future__ import annotations

import dataclasses
import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from torchglass.dump import speedups
from torchglass.dump.history import History
from torchglass.dump.measurements import Compared, LineTime, Measured, Resources, ResultsDiffer, Timing, Tried, Tuned
from torchglass.dump.speedups import Speedup
from torchglass.formats.stacks import Place

_FEWEST_ROUNDS = 5
_LEAST_LOSS = 100e-6
"""In seconds. Tracing costs a line some microseconds, and not the same in a graph as in eager code."""


@dataclass(frozen=True)
class Function:
    measured: Measured
    """The calls of the user's own run."""
    trials: Sequence[Tried] = ()
    differences: Sequence[ResultsDiffer] = ()
    compile_seconds: float = 0
    rank: int | None = None
    next_step: str = ""
    has_timed_graphs: bool = True
    """False where some were compiled before the measuring began."""
    home: Place | None = None
    """The user's line that stands for it."""

    @property
    def place(self) -> Place:
        return self.measured.function

    @property
    def shown_at(self) -> Place:
        return self.home or self.place

    @property
    def compared(self) -> int:
        return sum(each.is_compared for each in self.trials)

    @cached_property
    def timings(self) -> list[tuple[Timing, Timing]]:
        """List the eager and the compiled side of each call that was timed."""
        pairs = ((each.eager, each.compiled) for each in self.trials if each.eager and each.compiled)
        return [
            pair
            for pair in pairs
            if all(len(side.sample) >= _FEWEST_ROUNDS and _are_times(side.sample) for side in pair)
        ]

    @cached_property
    def _speedup(self) -> Speedup | None:
        return (
            speedups.of_calls([(eager.sample, ours.sample) for eager, ours in self.timings]) if self.timings else None
        )

    @property
    def own_seconds(self) -> float | None:
        """Return the time of a steady call in the user's own run."""
        return speedups.typical(self.measured.sample)[0] if self.measured.sample else None

    @property
    def seconds(self) -> float | None:
        return self._speedup.seconds if self._speedup else self.own_seconds

    @property
    def eager_seconds(self) -> float | None:
        return self._speedup.eager_seconds if self._speedup else None

    @property
    def speedup(self) -> float | None:
        return self._speedup.ratio if self._speedup else None

    @property
    def uncertainty(self) -> float:
        """Return the factor within which the speed-up is known, or else the time."""
        if self._speedup or not self.own_seconds:
            return self._speedup.uncertainty if self._speedup else 1
        return speedups.factor_for(speedups.typical(self.measured.sample)[1] / self.own_seconds)

    @property
    def is_slower(self) -> bool:
        return self.speedup is not None and self.speedup * self.uncertainty < 1

    @property
    def is_faster(self) -> bool:
        return self.speedup is not None and self.speedup > self.uncertainty

    @property
    def calls_to_pay_off(self) -> int | None:
        gain = (self.eager_seconds or 0) - (self.seconds or 0)
        return math.ceil(self.compile_seconds / gain) if self.is_faster and self.compile_seconds else None

    @property
    def parts(self) -> dict[str, float]:
        """Divide the time of the steady calls into shares that add up to 1."""
        each = self.measured
        if not (self.has_timed_graphs or each.graph_seconds):
            return {}
        known = {
            "guards": each.guard_seconds,
            "graphs": each.graph_seconds,
            "backward": each.backward_seconds,
            "eager calls": each.eager_seconds,
        }
        known["Python between graphs"] = max(0, each.seconds - sum(known.values()))
        total = sum(known.values())
        return {name: seconds / total for name, seconds in known.items() if seconds > 0}

    @property
    def share_in_graphs(self) -> float:
        return self.parts.get("graphs", 0) + self.parts.get("backward", 0) if self.parts else 1

    @property
    def share_in_kernels(self) -> float:
        """Return the share of a call that is spent inside the operations of its graphs. It is 0 if none was traced."""
        traced = [ours.kernel_seconds for _, ours in self.timings if ours.kernel_seconds]
        seconds, whole = (
            (statistics.fmean(traced), self.seconds) if traced else (self.measured.kernel_seconds, self.own_seconds)
        )
        return min(seconds / whole, self.share_in_graphs) if whole else 0

    @cached_property
    def lines(self) -> list[LineTime]:
        """List the time of each line in one call. Together they take no more than the kernels do."""
        lines = _merged([ours.lines for _, ours in self.timings]) or list(self.measured.lines)
        room, spent = self.share_in_kernels * (self.seconds or 0), sum(line.seconds for line in lines)
        return [_scaled(line, room / spent) for line in lines] if 0 < room < spent else lines

    def slower_lines(self) -> list[tuple[Place, float, float]]:
        """List the lines that lose a tenth of a call and take twice their eager time, beyond both ranges."""
        least = max(0.1 * (self.seconds or math.inf), _LEAST_LOSS)
        eager = {line.place: line for line in _merged([theirs.lines for theirs, _ in self.timings])}
        pairs = ((line, eager[line.place]) for line in self.lines if line.place in eager and not line.is_shared)
        return [
            (ours.place, ours.seconds, theirs.seconds)
            for ours, theirs in pairs
            if ours.seconds > 2 * theirs.seconds > 0 and _range(ours)[0] - _range(theirs)[1] > least
        ]

    def as_json(self) -> dict[str, Any]:
        place, each, speedup = self.place, self.measured, self.speedup
        return {
            "function": place.function,
            "file": place.file,
            "line": place.line,
            "calls": each.calls,
            "eager_calls": each.eager_calls,
            "seconds": self.seconds,
            "eager_seconds": self.eager_seconds,
            "speedup": speedup,
            "speedup_low": speedup and speedup / self.uncertainty,
            "speedup_high": speedup and speedup * self.uncertainty,
            "compared": self.compared,
        }


def _are_times(sample: Sequence[float]) -> bool:
    return all(0 <= seconds < 1e9 for seconds in sample)


def _range(line: LineTime) -> tuple[float, float]:
    return line.seconds if line.low is None else line.low, line.seconds if line.high is None else line.high


def _scaled(line: LineTime, factor: float) -> LineTime:
    low, high = _range(line)
    return LineTime(line.place, line.seconds * factor, line.is_shared, low * factor, high * factor)


def _added(lines: Iterable[LineTime]) -> list[LineTime]:
    """Add up the times of each place, costliest first."""
    by_place = defaultdict(list)
    for line in lines:
        by_place[line.place].append(line)
    sums = (
        LineTime(
            place,
            sum(each.seconds for each in same),
            any(each.is_shared for each in same),
            *map(math.fsum, zip(*map(_range, same), strict=True)),
        )
        for place, same in by_place.items()
    )
    return sorted(sums, key=lambda line: -line.seconds)


def _merged(calls: Sequence[Sequence[LineTime]]) -> list[LineTime]:
    """Average the lines of the calls that have any."""
    traced = [lines for lines in calls if lines]
    return _added(_scaled(line, 1 / len(traced)) for lines in traced for line in lines)


@dataclass
class RunTime:
    """The measurements of a run. With several processes, each function is that of the one where it takes longest."""

    functions: list[Function] = field(default_factory=list)
    resources: list[Resources] = field(default_factory=list)
    compared: list[Compared] = field(default_factory=list)
    """Only older dumps have these."""
    tuned: Tuned | None = None
    _all: defaultdict[Place, list[Function]] = field(default_factory=lambda: defaultdict(list))

    def add(
        self, history: History, rank: int | None, next_steps: Mapping[Place, str], homes: Mapping[Place, Place]
    ) -> None:
        for function in functions_in(history, rank):
            at = function.place
            self._all[at].append(dataclasses.replace(function, next_step=next_steps[at], home=homes.get(at)))
        slowest = (
            max(each, key=lambda function: (bool(function.differences), function.own_seconds or 0))
            for each in self._all.values()
        )
        self.functions = sorted(slowest, key=lambda function: -(function.seconds or 0) * function.measured.calls)
        self.resources += history.of(Resources)
        self.compared += history.of(Compared)
        self.tuned = history.tuned or self.tuned

    def straggler(self, function: Function) -> float | None:
        """Return how many times longer the function's rank takes than the median of the others, if that is much."""
        others = [each.own_seconds for each in self._all[function.place] if each is not function and each.own_seconds]
        ratio = (function.own_seconds or 0) / statistics.median(others) if others and function.rank is not None else 0
        return ratio if ratio > 1.25 else None

    @property
    def lines(self) -> list[LineTime]:
        """List each line's time in graphs over the whole run, costliest first."""
        return _added(_scaled(line, each.measured.calls or 1) for each in self.functions for line in each.lines)

    def as_json(self) -> dict[str, Any]:
        if not self.functions:
            return {"functions": None, "lines": None}
        lines = [
            {
                "file": each.place.file,
                "line": each.place.line,
                "seconds": each.seconds,
                "seconds_low": each.low,
                "seconds_high": each.high,
            }
            for each in self.lines
        ]
        return {"functions": [function.as_json() for function in self.functions], "lines": lines}


def functions_in(history: History, rank: int | None = None) -> list[Function]:
    own = [each for each in history.of(Measured) if not each.is_baseline and _are_times((*each.sample, each.seconds))]
    compiling: defaultdict[Place, float] = defaultdict(float)
    for compile in history.compiles.values():
        if wrapper := history.wrappers.get(compile.started.wrapper if compile.started else None):
            compiling[wrapper.function] += compile.seconds or 0
    trials, differences = defaultdict(list), defaultdict(list)
    for trial in (*history.of(Tried), *_from_whole_runs(history, own)):
        trials[trial.function].append(trial)
    for difference in history.of(ResultsDiffer):
        differences[difference.function].append(difference)
    is_whole = not history.compiled_earlier
    return [
        Function(each, trials[at := each.function], differences[at], compiling[at], rank, "", is_whole) for each in own
    ]


def _from_whole_runs(history: History, own: list[Measured]) -> Iterator[Tried]:
    """Read the second run of an older dump, which had the compiler off, as one trial."""

    def timing(run: Measured) -> Timing:
        return Timing(run.sample, run.backward_seconds / (run.steady_calls or 1), run.lines, run.kernel_seconds)

    compiled = {each.function: each for each in own}
    for each in history.of(Measured):
        if each.is_baseline and each.function in compiled:
            yield Tried(each.function, 0, eager=timing(each), compiled=timing(compiled[each.function]))
