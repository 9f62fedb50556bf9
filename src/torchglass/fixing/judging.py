"""Says how well a version of the program compiled, and how fast it is."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from torchglass.diagnosis.findings import SEVERE, Finding, is_harmless, recompiles_in, runs_eagerly
from torchglass.dump import speedups, stages
from torchglass.dump.history import History
from torchglass.dump.processes import Process
from torchglass.fixing.program import Evidence
from torchglass.formats.fx import parse_graphs
from torchglass.formats.stacks import Place
from torchglass.trials.runs import Outcome

_ENOUGH_COMPILED = 0.8
"""Of the operations. Joined graphs need fewer, since what crosses a break is unpacked again after it."""
_FIXED_COST = 2e-4
"""Seconds. Entering compiled code can cost this much, which says nothing about a function of real size."""


Name = tuple[str, str]


def name_of(function: Place) -> Name:
    """Identify a compiled function in all versions of the program. Edits move its line."""
    return function.file, function.function


class Counts(NamedTuple):
    """The less, the better, in this order."""

    failures: int
    given_up: int
    breaks_and_recompiles: int
    frames: int


def problems(outcome: Outcome) -> list[Finding]:
    kinds = ("graph_break", "recompile", "compile_error", "not_compiled")
    return [each for each in outcome.diagnosis.findings if each.kind in kinds and not is_harmless(each)]


def counts(outcome: Outcome) -> Counts:
    found = problems(outcome)
    return Counts(
        sum(each.kind in SEVERE for each in found) + bool(outcome.failure),
        sum(runs_eagerly(each) or each.kind == "not_compiled" for each in found),
        sum((each.kind == "graph_break") + recompiles_in(each) for each in found),
        outcome.diagnosis.compiles,
    )


def skips_of_cuda_graphs(outcome: Outcome) -> int:
    """On torch 2.8 one tensor on the CPU is enough for that, such as a new counter."""
    return sum(each.rule == "cudagraphs-skipped" for each in outcome.diagnosis.findings)


def compiles_less(tried: Outcome, original: Outcome) -> bool:
    def operations(process: Process, history: History) -> float:
        most: defaultdict[object, float] = defaultdict(float)
        for each in history.compiles.values():
            texts = [process.text(made.file) or "" for made in each.artifacts if made.stage == stages.CAPTURED.name]
            # PyTorch counts a `torch.cond` as one operation, whatever its sides have.
            inner = (
                [node for graph in parse_graphs("".join(texts[-1:]))[1:] for node in graph.nodes.values()]
                if "cond(" in "".join(texts[-1:])
                else []
            )
            most[each.id.frame] = max(
                most[each.id.frame], each.metric("graph_op_count") + sum(node.op.startswith("call") for node in inner)
            )
        return sum(most.values())

    ours, theirs = (
        sum(operations(each, side.histories[each.name]) for each in side.processes) for side in (tried, original)
    )
    return ours < _ENOUGH_COMPILED * theirs and ours < theirs - 2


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


def speeds(tried: Evidence, original: Evidence) -> Iterator[Speed]:
    """Compare each function that was timed on both sides, costliest first.

    The two were timed in different processes, each in turns with the same eager code, which gives them one scale.
    """
    before, after = (_speedups(each) for each in (original, tried))
    for name in after.keys() - before.keys() if not original.outcome.diagnosis.compiles else ():  # It ran eagerly.
        yield Speed(after[name].eager_seconds, after[name].seconds, after[name].uncertainty)
    for name, old in sorted(before.items(), key=lambda item: -item[1].seconds):
        if new := after.get(name):
            yield Speed(old.seconds, old.eager_seconds / new.ratio, old.uncertainty * new.uncertainty)


def _speedups(evidence: Evidence) -> dict[Name, speedups.Speedup]:
    timed = ((name_of(each.function), each.eager, each.compiled) for each in evidence.answer.tried)
    return {name: speedups.of_calls([(eager.sample, ours.sample)]) for name, eager, ours in timed if eager and ours}
