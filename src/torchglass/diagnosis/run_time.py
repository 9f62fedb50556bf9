"""Turns a process's measurements into verdicts: how fast each function is, against eager, and where its time goes."""

from __future__ import annotations

import math
import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from torchglass.dump.history import History
from torchglass.dump.measurements import Compared, Measured, Resources
from torchglass.formats.stacks import Place

FEWEST_CALLS = 5
_BETWEEN_RUNS = 0.05
"""Two runs of one program differ by about this much, however many calls each has."""
_TRIMMED = 0.1
_STRETCHES = 4


@dataclass(frozen=True)
class Function:
    measured: Measured
    baseline: Measured | None
    compile_seconds: float
    rank: int | None

    @property
    def place(self) -> Place:
        return self.measured.function

    @property
    def seconds(self) -> float | None:
        return _typical(self.measured.sample)[0] if self.measured.sample else None

    @property
    def eager_seconds(self) -> float | None:
        return _typical(self.baseline.sample)[0] if self.baseline and self.baseline.sample else None

    @property
    def speedup(self) -> float | None:
        """None if either side has too few steady calls."""
        has_enough = self.baseline and min(len(self.measured.sample), len(self.baseline.sample)) >= FEWEST_CALLS
        return self.eager_seconds / self.seconds if has_enough and self.seconds and self.eager_seconds else None

    @property
    def uncertainty(self) -> float:
        """The factor within which the speed-up is known: two standard errors, and what differs between runs."""
        errors = [_typical(side.sample)[1] for side in (self.measured, self.baseline) if side and side.sample]
        return 1 + math.hypot(*(2 * error for error in errors), _BETWEEN_RUNS)

    @property
    def is_slower(self) -> bool:
        return self.speedup is not None and self.speedup * self.uncertainty < 1

    @property
    def is_faster(self) -> bool:
        return self.speedup is not None and self.speedup > self.uncertainty

    @property
    def parts(self) -> dict[str, float]:
        """Divide the time of the steady calls into shares that add up to 1."""
        each = self.measured
        known = {
            "guards": each.guard_seconds,
            "graphs": each.graph_seconds,
            "backward": each.backward_seconds,
            "eager calls": each.eager_seconds,
        }
        known["Python between graphs"] = max(0, each.seconds - sum(known.values()))
        total = sum(known.values())
        return {name: seconds / total for name, seconds in known.items() if seconds > 0}

    def slower_lines(self) -> list[tuple[Place, float, float]]:
        """List the lines that lose a tenth of a call or more and take twice their eager time, with both times."""
        eager = {line.place: line.seconds for line in self.baseline.lines} if self.baseline else {}
        pairs = [
            (line.place, line.seconds, eager[line.place])
            for line in self.measured.lines
            if line.place in eager and not line.is_shared
        ]
        return [
            (at, ours, theirs)
            for at, ours, theirs in pairs
            if ours > 2 * theirs > 0 and ours - theirs > 0.1 * (self.seconds or math.inf)
        ]

    def as_json(self) -> dict[str, Any]:
        place, each = self.place, self.measured
        counts = {
            "function": place.function,
            "file": place.file,
            "line": place.line,
            "calls": each.calls,
            "eager_calls": each.eager_calls,
        }
        return counts | {"seconds": self.seconds, "eager_seconds": self.eager_seconds, "speedup": self.speedup}


@dataclass
class RunTime:
    """The measurements of a run. With several processes, each function is that of the one where it takes longest."""

    functions: list[Function] = field(default_factory=list)
    resources: list[Resources] = field(default_factory=list)
    compared: list[Compared] = field(default_factory=list)
    _all: defaultdict[Place, list[Function]] = field(default_factory=lambda: defaultdict(list))

    def add(self, history: History, rank: int | None) -> None:
        for function in functions_in(history, rank):
            self._all[function.place].append(function)
        slowest = (max(each, key=lambda function: function.seconds or 0) for each in self._all.values())
        self.functions = sorted(slowest, key=lambda function: -(function.seconds or 0) * function.measured.calls)
        self.resources += history.of(Resources)
        self.compared += history.of(Compared)

    def straggler(self, function: Function) -> float | None:
        """Return how many times longer the function's rank takes than the median of the others, if that is much."""
        others = [each.seconds for each in self._all[function.place] if each is not function and each.seconds]
        ratio = (function.seconds or 0) / statistics.median(others) if others and function.rank is not None else 0
        return ratio if ratio > 1.25 else None

    @property
    def lines(self) -> list[tuple[Place, float, bool]]:
        """List each line's time in graphs over the whole run, costliest first, and whether part of it is a share."""
        seconds: defaultdict[Place, float] = defaultdict(float)
        lines = [(line, each.measured.calls) for each in self.functions for line in each.measured.lines]
        for line, calls in lines:
            seconds[line.place] += line.seconds * calls
        shared = {line.place for line, _ in lines if line.is_shared}
        return sorted(((place, total, place in shared) for place, total in seconds.items()), key=lambda line: -line[1])

    def as_json(self) -> dict[str, Any]:
        if not self.functions:
            return {"functions": None, "lines": None}
        lines = [{"file": place.file, "line": place.line, "seconds": seconds} for place, seconds, _ in self.lines]
        return {"functions": [function.as_json() for function in self.functions], "lines": lines}


def functions_in(history: History, rank: int | None = None) -> list[Function]:
    baselines = {each.function: each for each in history.of(Measured) if each.is_baseline}
    compiling: defaultdict[Place, float] = defaultdict(float)
    for compile in history.compiles.values():
        if wrapper := history.wrappers.get(compile.started.wrapper if compile.started else None):
            compiling[wrapper.function] += compile.seconds or 0
    own = (
        each
        for each in history.of(Measured)
        if not each.is_baseline and all(0 <= s < 1e9 for s in (*each.sample, each.seconds))
    )
    return [Function(each, baselines.get(each.function), compiling[each.function], rank) for each in own]


def _typical(sample: Sequence[float]) -> tuple[float, float]:
    """Return the mean without the extremes, and its relative standard error."""
    cut = int(len(sample) * _TRIMMED)
    kept = sorted(sample)[cut : len(sample) - cut]
    mean = statistics.fmean(kept)
    # The cut values count as the nearest that were kept, which is the usual estimate for a trimmed mean.
    spread = statistics.pstdev([*kept[:1] * cut, *kept, *kept[-1:] * cut]) / (1 - 2 * _TRIMMED)
    return mean, max(spread / math.sqrt(len(sample)), _drift(sample)) / mean if mean else 0


def _drift(sample: Sequence[float]) -> float:
    """Return the standard error by stretches of calls. A machine's slow spell hits neighbouring calls alike."""
    if (size := len(sample) // _STRETCHES) < FEWEST_CALLS:
        return 0
    medians = [statistics.median(sample[number * size : (number + 1) * size]) for number in range(_STRETCHES)]
    return statistics.stdev(medians) / math.sqrt(_STRETCHES)
