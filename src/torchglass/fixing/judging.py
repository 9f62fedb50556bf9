"""Says whether a trial behaved as the original did, and how well each of them compiled."""

from __future__ import annotations

import dataclasses
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from torchglass.diagnosis.findings import SEVERE, Finding, is_harmless, recompiles_in, runs_eagerly
from torchglass.dump import stages
from torchglass.dump.history import History
from torchglass.dump.measurements import Returned
from torchglass.experiments import results
from torchglass.experiments.runs import Outcome
from torchglass.formats.fx import parse_graphs

_NUMBER = re.compile(rb"(-?\d+\.?\d*(?:e[-+]?\d+)?)")
_ROUNDING = 1e-4
_ENOUGH_COMPILED = 0.8
"""Of the operations. Joined graphs need fewer, since what crosses a break is unpacked again after it."""
_FIXED_COST = 2e-4
"""Seconds. Entering compiled code can cost this much, which says nothing about a function of real size."""


class Counts(NamedTuple):
    """The less, the better, in this order."""

    failures: int
    given_up: int
    breaks_and_recompiles: int
    frames: int


def problems(outcome: Outcome) -> list[Finding]:
    kinds = ("graph_break", "recompile", "compile_error")
    return [each for each in outcome.diagnosis.findings if each.kind in kinds and not is_harmless(each)]


def counts(outcome: Outcome) -> Counts:
    found = problems(outcome)
    return Counts(
        sum(each.kind in SEVERE for each in found) + bool(outcome.failure),
        sum(map(runs_eagerly, found)),
        sum((each.kind == "graph_break") + recompiles_in(each) for each in found),
        outcome.diagnosis.compiles,
    )


def compiles_less(tried: Outcome, original: Outcome) -> bool:
    def operations(history: History) -> float:
        most: defaultdict[object, float] = defaultdict(float)
        for each in history.compiles.values():
            most[each.id.frame] = max(most[each.id.frame], each.metric("graph_op_count"))
        return sum(most.values())

    ours, theirs = (sum(map(operations, side.histories.values())) for side in (tried, original))
    return ours < _ENOUGH_COMPILED * theirs and ours < theirs - 2


def difference_in_results(tried: Outcome, reference: Outcome) -> str | None:
    for name, expected in reference.histories.items():
        history = tried.histories.get(name, History())
        comparison = results.compare(history, expected, draws_alike=True)
        if found := comparison.difference:
            what = "a gradient" if found.is_gradient else "a result"
            return (
                f"{what} of call {found.call} of {found.function.function} differs: "
                f"{found.how.replace('eager', 'the original')}"
            )
        if len(history.of(Returned)) != len(expected.of(Returned)):
            return "it makes another number of compiled calls"
    return None


def differing_words(tried: bytes, reference: bytes) -> set[int] | None:
    """Return the positions of the numbers that differ by more than rounding, or None if the other text differs."""
    ours, theirs = (_NUMBER.split(side) for side in (tried, reference))
    if [each.split() for each in ours[::2]] != [each.split() for each in theirs[::2]]:
        return None
    pairs = enumerate(zip(ours[1::2], theirs[1::2], strict=True))
    return {position for position, (a, b) in pairs if a != b and not _is_rounding(a, b)}


def _is_rounding(ours: bytes, theirs: bytes) -> bool:
    digits = re.fullmatch(rb"-?\d+\.(\d*)(?:e([-+]?\d{1,2}))?", theirs)
    if digits is None:
        return False
    last_place = 10.0 ** (int(digits[2] or 0) - len(digits[1])) if digits[1] else 0
    return math.isclose(float(ours), float(theirs), rel_tol=_ROUNDING, abs_tol=1.01 * last_place)


def unlike_sides(outcome: Outcome, lines: set[str]) -> str | None:
    """Check in the captured graphs that each new `torch.where` chose between tensors of one dtype and shape."""
    for sides in _sides_of_selections(outcome, lines):
        if len(sides) < 2 or len(set(sides)) > 1:
            return "its sides differ in type or shape, so torch.where would change one of them"
    return None


def _sides_of_selections(outcome: Outcome, lines: set[str]) -> Iterator[list[object]]:
    for process in outcome.processes if lines else ():
        artifacts = (each for compile in outcome.histories[process.name].all_compiles for each in compile.artifacts)
        texts = (process.text(each.file) or "" for each in artifacts if each.stage == stages.CAPTURED.name)
        for graph in (graph for text in texts for graph in parse_graphs(text)):
            for node in graph.nodes.values():
                if node.target == "torch.where" and node.origin and node.origin.code.strip() in lines:
                    operands = re.findall(r"[\w.+-]+", node.operands.partition("(")[2])[1:3]
                    yield [graph.nodes[name].type for name in operands if name in graph.nodes]


class Speed(NamedTuple):
    """The time of one function's steady call."""

    before: float
    after: float
    uncertainty: float

    @property
    def is_clear(self) -> bool:
        return max(self.before / self.after, self.after / self.before) > self.uncertainty

    @property
    def is_a_loss(self) -> bool:
        return self.is_clear and self.after - self.before > _FIXED_COST


def speeds(tried: Outcome, original: Outcome) -> Iterator[Speed]:
    """Compare each function that has enough steady calls on both sides, busiest first."""
    after = {(each.place.file, each.place.function): each for each in tried.diagnosis.run_time.functions}
    for old in original.diagnosis.run_time.functions:
        if new := after.get((old.place.file, old.place.function)):
            pair = dataclasses.replace(new, baseline=old.measured)
            if pair.speedup and old.seconds and new.seconds:
                yield Speed(old.seconds, new.seconds, pair.uncertainty**2)  # Twice as sure as `profile`.
