"""Measures one choice on the saved calls: its starts, its results, its speed and its memory."""

from __future__ import annotations

import contextlib
import math
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import torch
from torch._dynamo.utils import counters

from torchglass.dump import speedups
from torchglass.dump.text import one_line
from torchglass.dynamo.private import find
from torchglass.tensors.stores import OnDisk, pieces
from torchglass.trials import timing
from torchglass.trials.checking import Referee, Verdict
from torchglass.trials.outcomes import Outcome
from torchglass.trials.saved_call import Candidate
from torchglass.trials.time_limit import TimeIsUp, time_limit
from torchglass.tuning import caches, settings, units
from torchglass.tuning.installing import Installation
from torchglass.tuning.protocol import Measurement, Survey, Trial
from torchglass.tuning.regions import Install
from torchglass.tuning.units import SavedUnit

_TIMING_SECONDS = 1
"""For all units together, each by its share of the step."""
_LEAST_TIMING_SECONDS = 0.1
_LARGEST_ERROR = 0.1


class _Unusable(Exception):
    """The message says why."""


class Measurer:
    def __init__(
        self, trial: Trial, saved: list[SavedUnit], survey: Survey, installs: dict[str, Install], cache: Path
    ) -> None:
        self._trial, self._choice, self._units = trial, trial.choice, saved
        self._survey, self._installs, self._cache = survey, installs, cache
        self._found = Measurement()
        self._compiling: dict[SavedUnit, list[int]] = {each: [] for each in saved}
        """The numbers of the calls that compiled."""

    def measure(self) -> Measurement:
        found = self._found
        counters.clear()
        try:
            with caches.empty(self._cache):
                self._measure()
        except TimeIsUp:
            found.cold, found.is_given_up = self._trial.patience, True
        except _Unusable as reason:
            found.problem = str(reason)
        except Exception as error:
            found.problem = _words_for(error)
        found.breaks = sum(counters["graph_break"].values())
        return found

    def _measure(self) -> None:
        found, installation = self._found, self._installed()
        with time_limit(self._trial.patience):
            cold = self._all_calls(installation, is_first=True)
        found.graphs = counters["stats"]["unique_graphs"]
        steady = self._all_calls(installation)
        found.cold = max(0, cold - steady)
        if self._choice.regions and not (
            found.graphs or any(self._survey.regions[x].own for x in self._choice.regions)
        ):
            raise _Unusable("the compiler captures no graph from it")
        for unit in self._units:
            candidate = self._candidate(unit, installation)
            self._check(unit, candidate)
            found.speedups[unit.name] = self._speedup(unit, candidate)
            found.peak_bytes[unit.name] = unit.peak_bytes(candidate)
        with _counters_kept():
            caches.forget_compiled_code()
            found.warm = min(found.cold, max(0, self._all_calls(self._installed()) - steady))

    def _installed(self) -> Installation:
        installation = Installation()
        for name in sorted(self._choice.regions):
            self._installs[name](
                installation, settings.keywords(self._survey.regions[name], self._choice, self._survey)
            )
        for (module, name), value in settings.configuration(self._choice).items():
            installation.add(lambda module=module, pair={name: value}: find(module).patch(pair))  # type: ignore[misc]
        if settings.TF32 in self._choice.settings:
            installation.add(_with_tf32)
        return installation

    def _candidate(self, unit: SavedUnit, installation: Installation) -> Candidate:
        function, autocast = unit.function, self._survey.autocast
        if settings.BFLOAT16 in self._choice.settings and autocast and autocast.unit == unit.name:
            function = torch.autocast(autocast.device, torch.bfloat16)(lambda *a, **k: unit.function(*a, **k))
        return Candidate(function, installation.in_force)

    def _all_calls(self, installation: Installation, is_first: bool = False) -> float:
        """Make each saved call once, in the program's order, and return the time that they took."""
        seconds = 0.0
        for unit in self._units:
            candidate, seen = self._candidate(unit, installation), Counter[object]()
            for signature, kept in unit.kept:
                call, graphs = units.restore(kept), counters["stats"]["unique_graphs"]
                with call.modes.entered(), candidate.context():
                    began = time.perf_counter()
                    timing.once(call, candidate.function)
                    seconds += time.perf_counter() - began
                seen[signature] += 1
                if is_first and counters["stats"]["unique_graphs"] > graphs:
                    self._found.recompiles += bool(self._compiling[unit])
                    self._compiling[unit].append(kept.number)
                    if seen[signature] > 3 and not self._is_as_it_was:
                        raise _Unusable(
                            f"it still recompiles in call {kept.number}, for shapes that it has seen before"
                        )
        return seconds

    @property
    def _is_as_it_was(self) -> bool:
        return not self._choice.settings and all(self._survey.regions[each].own for each in self._choice.regions)

    def _check(self, unit: SavedUnit, candidate: Candidate) -> None:
        found = self._found
        wanted = {*unit.sample(), *(each.number for each in unit.timed), *self._compiling[unit]}
        for kept in (each for _, each in unit.kept if each.number in wanted):
            if settings.is_lower_precision(self._choice):
                call = kept.anew()
                error = _relative_error(call.run(Candidate.eager(call.target)), call.run(candidate))
                if not error <= _LARGEST_ERROR:
                    raise _Unusable(f"its results are far from eager's: the relative error is {error:.2g}")
                found.error, found.compared = max(found.error or 0, error), found.compared + 1
                continue
            verdict = Referee(kept.anew()).verdict(candidate)
            if problem := problem_in(verdict, kept.number):
                raise _Unusable(problem)
            found.limit, found.compared = found.limit or verdict.limit, found.compared + (not verdict.limit)

    def _speedup(self, unit: SavedUnit, candidate: Candidate) -> speedups.Speedup:
        known, times = self._survey.units, {}
        in_a_step = {name: each.seconds * each.calls_per_step for name, each in known.items()}
        seconds = max(_LEAST_TIMING_SECONDS, _TIMING_SECONDS * in_a_step[unit.name] / sum(in_a_step.values()))
        for kept in (distinct := unit.distinct_timed()):
            sides = timing.alternate(unit.ready(kept), Candidate(unit.function), candidate, seconds / len(distinct))
            times[kept.number] = sides[0].sample, sides[1].sample
        return speedups.of_calls([times[each.number] for each in (unit.timed if len(times) > 1 else distinct)])


def problem_in(verdict: Verdict, call: int) -> str | None:
    if verdict.difference:
        key, how = verdict.difference
        return f"in call {call}, {key.words} differs from eager: {how}"
    return verdict.limit if verdict.has_raised else None


def _words_for(error: Exception) -> str:
    text = one_line(f"{type(error).__name__}: {str(error).strip().partition(chr(10) * 2)[0]}", 200)
    is_memory = "MemoryError" in text or "can't allocate memory" in text  # The compiler wraps what it catches.
    return "it runs out of memory" if is_memory else f"it raises {text}"


def _relative_error(eager: Outcome, actual: Outcome) -> float:
    """Return the largest error among the results, the gradients and what was written, each as one vector."""
    if actual.error:
        raise _Unusable(f"it raises {actual.error}")
    errors, sizes = Counter[str](), Counter[str]()
    for key, leaf in eager.leaves.items():
        theirs, ours = leaf.value, getattr(actual.leaves.get(key), "value", None)
        if not (isinstance(theirs, torch.Tensor | OnDisk) and theirs.dtype.is_floating_point):
            continue
        if not isinstance(ours, torch.Tensor | OnDisk) or ours.shape != theirs.shape:
            return math.inf
        for got, wanted in zip(pieces(ours), pieces(theirs), strict=True):
            got, wanted = (each[wanted.isfinite()].double() for each in (got, wanted))
            errors[key.kind] += (got - wanted).square().sum().nan_to_num(math.inf).item()  # type: ignore[assignment]
            sizes[key.kind] += wanted.square().sum().item()  # type: ignore[assignment]
    return max((math.sqrt(errors[kind] / size) for kind, size in sizes.items() if size), default=0)


@contextlib.contextmanager
def _with_tf32() -> Iterator[None]:
    earlier = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("high")
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(earlier)


@contextlib.contextmanager
def _counters_kept() -> Iterator[None]:
    breaks = counters["graph_break"].copy()
    try:
        yield
    finally:
        counters["graph_break"] = breaks
