"""Estimates a time or a speed-up from samples that other work on the machine has disturbed."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

_Call = tuple[Sequence[float], Sequence[float]]
"""A call's eager times and its compiled times, taken in turns."""
PRECISE_ENOUGH = 0.015
"""The standard error of a call's speed-up, as a share of it, at which timing stops."""
_BETWEEN_RUNS = 0.05
"""What the placing of memory and threads changes between two runs of one program, however many calls each has."""
_TRIMMED = 0.2
_STRETCHES = 4
_SHORTEST_STRETCH = 5
_SHORTEST = 1e-9


class Speedup(NamedTuple):
    eager_seconds: float
    seconds: float
    uncertainty: float
    """The factor within which the ratio is known."""

    @property
    def ratio(self) -> float:
        return self.eager_seconds / self.seconds


def of_calls(calls: Sequence[_Call]) -> Speedup:
    """Return the speed-up of the average of several calls."""
    calls = _without_a_disturbed_one(calls)
    ratios, errors = zip(*(log_ratio(*call) for call in calls), strict=True)
    compiled = [max(typical(times)[0], _SHORTEST) for _, times in calls]
    eager = [seconds * math.exp(ratio) for seconds, ratio in zip(compiled, ratios, strict=True)]
    within = math.hypot(*(error * seconds for error, seconds in zip(errors, compiled, strict=True))) / sum(compiled)
    between = statistics.stdev(ratios) / math.sqrt(len(calls)) if len(calls) > 1 else 0
    rounds = sum(len(times) for _, times in calls)
    factor = factor_for(max(within * (1 + 3 / rounds), between))
    return Speedup(statistics.fmean(eager), statistics.fmean(compiled), factor)


def _without_a_disturbed_one(calls: Sequence[_Call]) -> Sequence[_Call]:
    """Leave out a call whose times scatter far more than those of three others. A spell of other work has hit it."""
    errors = [log_ratio(*call)[1] for call in calls]
    is_disturbed = len(calls) > 3 and max(errors) > max(PRECISE_ENOUGH, 2 * statistics.median_low(errors))
    return [call for index, call in enumerate(calls) if not is_disturbed or index != errors.index(max(errors))]


def factor_for(*relative_errors: float) -> float:
    """Return the factor within which a ratio is known: two standard errors, and what differs between runs."""
    return math.exp(min(math.hypot(*(2 * error for error in relative_errors), _BETWEEN_RUNS), 10))


def log_ratio(eager: Sequence[float], compiled: Sequence[float]) -> tuple[float, float]:
    """Return the logarithm of the speed-up, and its standard error. A slow spell hits both times of a round."""
    pairs = zip(eager, compiled, strict=False)
    return typical([math.log(max(theirs, _SHORTEST) / max(ours, _SHORTEST)) for theirs, ours in pairs])


def typical(sample: Sequence[float]) -> tuple[float, float]:
    """Return the mean without the extremes, and its standard error."""
    cut = int(len(sample) * _TRIMMED)
    kept = sorted(sample)[cut : len(sample) - cut]
    # The cut values count as the nearest that were kept, which is the usual estimate for a trimmed mean.
    spread = statistics.pstdev([*kept[:1] * cut, *kept, *kept[-1:] * cut]) * len(sample) / len(kept)
    return statistics.fmean(kept), max(spread / math.sqrt(len(sample)), _drift(sample))


def _drift(sample: Sequence[float]) -> float:
    """Return the standard error by stretches of the sample, which is larger where neighbours are alike."""
    if (size := len(sample) // _STRETCHES) < _SHORTEST_STRETCH:
        return 0
    medians = [statistics.median(sample[number * size : (number + 1) * size]) for number in range(_STRETCHES)]
    return statistics.stdev(medians) / math.sqrt(_STRETCHES)
