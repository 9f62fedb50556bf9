"""Finds the first operation at which two runs of a call differ, by their values alone.

Names and structure would not do: a compiler renames, decomposes and fuses, and a backend need not have a graph at all.
"""

from __future__ import annotations

import functools
import math
from collections import defaultdict
from dataclasses import dataclass

import torch
from torch import Tensor

from torchglass.numerics.replay.calls import Call, Function, Results
from torchglass.numerics.replay.stepper import Slot
from torchglass.numerics.replay.tape import Step, Tape, Value, ancestors
from torchglass.reproduction.graphs import Position
from torchglass.tensors import as_reals, comparison, operators

_SKETCH = 509
"""How many numbers stand for a tensor. A prime, so that it falls in step with no dimension."""


@dataclass
class Run:
    """A replay on tape."""

    tape: Tape
    results: Results

    @classmethod
    def of(cls, call: Call, function: Function | None = None) -> Run:
        tape = Tape(_sketch)
        return cls(tape, call.replay(function, tape).results)

    def sources(self, slot: Slot) -> list[Value]:
        return self.tape.sources(self.results[slot]) if slot in self.results else []


@dataclass(frozen=True)
class Divergence:
    time: float
    """The number of the first step of the right run that the wrong one lacks."""
    position: Position
    step: Step | None
    """The step that is to blame, unless the wrong run has only added something."""


def first_wrong(right: Run, wrong: Run, slot: Slot) -> Divergence | None:
    """Find where `wrong` first differs on the way to this result."""
    ours, theirs = ancestors(right.sources(slot)), ancestors(wrong.sources(slot))
    inputs = set(wrong.tape.inputs.values())
    if not ours or (theirs and inputs and inputs.isdisjoint(theirs)):  # It computes behind PyTorch's back.
        return None
    # Only what feeds the wrong result counts: a value that is missing elsewhere was merely optimised away.
    lost = ancestors(right.sources(slot), stop=_Index(theirs).has)
    alien = ancestors(wrong.sources(slot), stop=_Index(ours).has)
    missed = next((value for value in lost if _is_telling(value, alien)), None)
    instead = next((_step(value) for value in alien if _is_telling(value, lost)), None)
    added, time = instead and instead.position, _step(missed).number if missed else math.inf
    if missed and instead and (feeder := _feeds_wrongly(_step(missed), instead, lost)):
        return Divergence(time, feeder.position, feeder)
    if added and added.site and not added.site.is_borrowed:
        # A node that lost a value of its own, after `missed`, is only the first to use what went missing there.
        is_victim = any(_step(value).position == added for value in lost)
        return (
            Divergence(time, _step(missed).position, missed.step)
            if missed and is_victim
            else Divergence(time, added, None)
        )
    altered = _altered_operand(missed, ours, theirs, alien) if missed else right.sources(slot)[-1]
    if altered and added and added.site:
        return Divergence(time, added, None)
    step = (altered and _computing(altered)) or (missed and missed.step)
    return Divergence(time, step.position, step) if step else None


def _step(value: Value) -> Step:
    assert value.step is not None
    return value.step


def _is_telling(value: Value, others: list[Value]) -> bool:
    """Compilers merge and move views freely. One counts if the other run views a right value in another way."""
    views = (_step(other) for other in others if other.shape == value.shape and operators.is_view(_step(other).op))
    return not operators.is_view(_step(value).op) or any(view.reads[0] not in others for view in views)


def _feeds_wrongly(step: Step, twin: Step, lost: list[Value]) -> Step | None:
    """Find what gives `twin` another operand, if both runs have it: a view that is gone, or an early write."""
    if step.op != twin.op:
        return None
    for own, other in zip(step.operands, twin.operands, strict=False):
        if own.shape != other.shape or _are_equal(own, other):
            continue
        if own in lost and operators.is_view(_step(own).op):
            while (base := _step(own).operands[0]) in lost:
                own = base
            return own.step if _are_equal(base, other) else None
        if other.step and other.step.position.site and any(_are_equal(own, old) for old in other.step.writes_only):
            return other.step
    return None


def _altered_operand(value: Value, ours: list[Value], theirs: list[Value], alien: list[Value]) -> Value | None:
    """Return the operand to blame, if the other run keeps the operation and alters that operand for all readers."""

    def alike(values: list[Value]) -> list[Value]:
        form = _step(value).op, value.shape, value.dtype
        return [each for each in values if each.step and (each.step.op, each.shape, each.dtype) == form]

    if len(alike(ours)) != len(alike(theirs)):
        return None
    twin = _step(alike(theirs)[alike(ours).index(value)])
    pairs = zip(_step(value).operands, twin.operands, strict=False)
    altered = {own: other for own, other in pairs if other in alien and own.shape == other.shape}
    if len(altered) != 1 or (twin.position.site and twin.position.site.is_borrowed):
        return None
    ((own, other),) = altered.items()
    return own if _computing(own) and _readers(own, ours) == _readers(other, theirs) else None


def _readers(value: Value, values: list[Value]) -> int:
    return len({each.step for each in values if each.step and value in each.step.operands})


def _computing(value: Value) -> Step | None:
    while value.step and operators.is_view(value.step.op):
        value = value.step.reads[-1]
    return value.step


class _Index:
    """The values of a run, by their number of elements."""

    def __init__(self, values: list[Value]) -> None:
        self._sketches: defaultdict[int, list[Tensor]] = defaultdict(list)
        for value in values:
            self._sketches[value.shape.numel()].append(value.note)

    def has(self, value: Value) -> bool:
        if value.step is None or operators.is_uninitialised(value.step.op):
            return True
        return _is_among(value, self._sketches[value.shape.numel()])


def _are_equal(value: Value, other: Value) -> bool:
    return _is_among(value, [other.note])


def _is_among(value: Value, sketches: list[Tensor]) -> bool:
    sketches = [sketch for sketch in sketches if sketch.shape == value.note.shape]
    limit = 2 * comparison.tolerance(value.dtype) * value.note.norm()
    return bool(sketches) and bool(((torch.stack(sketches) - value.note).norm(dim=1) <= limit).any())


def _sketch(tensor: Tensor) -> Tensor:
    """Return a short random projection. Two of them are about as far apart as their tensors are."""
    # The lowest number serves as a mask, and would drown all others.
    values = as_reals(tensor).nan_to_num(0.3e3, 0.7e3, -0.9e3)
    values = values.masked_fill(values < -1e30, -1e3)
    if len(values) > _SKETCH:
        rows = torch.nn.functional.pad(values, (0, -len(values) % _SKETCH)).view(-1, _SKETCH)
        values = _weights(len(rows)).to(rows.device) @ rows
    return values.cpu()


@functools.lru_cache(64)
def _weights(rows: int) -> Tensor:
    return torch.randn(rows, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
