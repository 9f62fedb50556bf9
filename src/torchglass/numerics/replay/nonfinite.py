"""Finds the operation that produced a non-finite value, by following each such element through a replay."""

from __future__ import annotations

import contextlib
import enum
import functools
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from torchglass import tensors
from torchglass.numerics.replay.stepper import Slot
from torchglass.numerics.replay.tape import Step, Tape, Value
from torchglass.reproduction.graphs import Position
from torchglass.tensors import MINUS_INF, NAN, PLUS_INF, Shadow, Summary, computable, operators, tensors_in

_ARITHMETIC = ("add", "sub", "rsub", "mul", "div", "pow")
_SELECTIONS = ("where", "masked_fill")
_MOST_ORIGINS = 2**24
_MOST_RIVALS = 4
"""How many origins that meet in one operation are told apart, by running it again for each."""


class Rank(enum.IntEnum):
    """Where several origins meet in one element, the highest is taken to explain it, and of equals the earliest."""

    MASK = 1
    """An infinity that the program put there on purpose."""
    INCOMING_INF = 2
    INF = 3
    INCOMING_NAN = 4
    NAN = 5


@dataclass(eq=False)
class Origin:
    rank: Rank
    value: str
    position: Position
    """For what came in, the first operation that read it."""
    op: str
    operands: list[Summary]
    came_in: Slot | None = None
    cause: Origin | None = None
    """The infinity that this operation made a NaN of, or the mask that it summed."""
    step: Step | None = None
    kept: list[Tensor] = field(default_factory=list)
    """The step's operands."""

    @property
    def lineage(self) -> list[Origin]:
        """Return the chain from the first origin to this one."""
        return [*self.cause.lineage, self] if self.cause else [self]


class NonFiniteTracer(Tape):
    """Traces each element that is not finite, by keeping the code of its origin in a shadow tensor."""

    def __init__(self) -> None:
        super().__init__()
        self._shadow = Shadow()
        self._origins: dict[int, Origin] = {}

    def explain(self, results: Iterable[tuple[Slot, Tensor]]) -> list[tuple[Slot, Origin]]:
        """Find the gravest origin of each of these results that is not finite. The gravest comes first."""
        shadows = {slot: shadow for slot, tensor in results if (shadow := self._shadow.get(tensor)) is not None}
        codes = {slot: int(shadow.max()) for slot, shadow in shadows.items() if shadow.numel()}
        return [
            (slot, self._origins[codes[slot]]) for slot in sorted(codes, key=lambda each: -codes[each]) if codes[slot]
        ]

    def admit(self, slot: Slot, tensor: Tensor) -> None:
        super().admit(slot, tensor)
        if kinds := tensors.nonfinite(tensor):
            values, nowhere = computable(tensor.detach()), Position(None, "gradient" in slot.kind)
            is_mask = slot.kind == "input" and PLUS_INF not in kinds
            codes = _zeros(tensor)
            infinite = Rank.MASK if is_mask else Rank.INCOMING_INF
            for where, rank in (values.isnan(), Rank.INCOMING_NAN), (values.isinf(), infinite):
                if where.any():
                    origin = Origin(rank, _kind(values[where]), nowhere, "", [tensors.summarise(tensor)], slot)
                    codes[where] = self._code(origin)
            self._shadow.set(tensor, codes, elsewhere=0)

    def step(self, op: Any, args: Any, kwargs: Any) -> Any:
        if operators.is_view(op):
            return super().step(op, args, kwargs)
        changed = operators.written(op, args, kwargs)
        before = {id(tensor): tensor.clone() for tensor in changed}
        operands = [
            (before.get(id(tensor), tensor), None if (shadow := self._shadow.get(tensor)) is None else shadow.clone())
            for tensor in tensors_in((args, kwargs))
        ]
        result = super().step(op, args, kwargs)
        unchanged = tensors.mapped(Tensor, lambda tensor: before.get(id(tensor), tensor), (args, kwargs))
        for number, tensor in enumerate(operators.produced(op, args, kwargs, result)):
            if tensors.nonfinite(tensor):
                step = self.sources(tensor)[0].step
                assert step is not None
                self._shadow.set(tensor, self._trace(_Outcome(step, unchanged, operands, number, tensor)), elsewhere=0)
            elif self._shadow.get(tensor) is not None:
                self._shadow.set(tensor, _zeros(tensor))
        return result

    def _trace(self, outcome: _Outcome) -> Tensor:
        """Return the code of each element of a result."""
        is_nan, is_inf = outcome.values.isnan(), outcome.values.isinf()
        codes = torch.where(is_nan, outcome.inherited(Rank.NAN), torch.where(is_inf, outcome.inherited(Rank.INF), 0))
        masked = (codes > 0) & (codes < _least(Rank.INCOMING_INF))
        if masked.any() and not outcome.is_pointwise:
            codes = codes.masked_fill(masked & outcome.spoilt_by(None), 0)
        fresh = codes == 0
        produced = [
            (is_nan & fresh, Rank.NAN),
            (is_inf & fresh, Rank.MASK if outcome.makes_mask() else Rank.INF),
            (is_nan & ~fresh & (codes < _least(Rank.INCOMING_NAN)), Rank.NAN),
            (is_inf & ~fresh & masked & outcome.is_swamped(), Rank.INF),
        ]
        for where, rank in produced:
            if where.any():
                cause = self._origins.get(int(codes[where].max()))
                codes = codes.masked_fill(where, self._code(outcome.origin(rank, where, cause)))
        return codes

    def _code(self, origin: Origin) -> int:
        code = _least(origin.rank) + _MOST_ORIGINS - 1 - len(self._origins)
        self._origins[code] = origin
        return code


class _Outcome:
    """One result of an operation, some of which is not finite."""

    def __init__(
        self, step: Step, arguments: Any, operands: list[tuple[Tensor, Tensor | None]], number: int, result: Tensor
    ) -> None:
        self.values = computable(result)
        self._step = step
        self._name = operators.name_of(step.op).strip("_")
        self._arguments = arguments
        self._operands = operands
        self._number = number
        self._spoilt: dict[int | None, Tensor] = {}
        is_copy = self._name in ("to_copy", "copy", *_SELECTIONS)
        self.is_pointwise = is_copy or operators.has_tag(step.op, "pointwise")

    def inherited(self, highest: Rank) -> Tensor:
        """Find for each element the gravest origin, up to this rank, that reaches it."""
        shadows = [shadow for _, shadow in self._selected() if shadow is not None and shadow.numel()]
        shadows = [shadow.masked_fill(shadow >= _least(highest + 1), 0).to(self.values.device) for shadow in shadows]
        if self.is_pointwise:
            return functools.reduce(torch.maximum, shadows, _zeros(self.values))
        rivals = sorted({code for shadow in shadows for code in torch.unique(shadow[shadow > 0]).tolist()})[
            -_MOST_RIVALS:
        ]
        codes = _zeros(self.values) + max(rivals, default=0)
        for code in rivals if len(rivals) > 1 else ():
            codes.masked_fill_(self.spoilt_by(code) & ~self.spoilt_by(None), code)
        return codes

    def _selected(self) -> list[tuple[Tensor, Tensor | None]]:
        if self._name == "copy":
            return self._operands[1:]
        if self._name not in _SELECTIONS or self._operands[self._name != "where"][0].dtype != torch.bool:
            return self._operands
        operands = list(self._operands)
        condition, _ = operands.pop(self._name != "where")
        first = condition if self._name == "where" else ~condition
        return [
            (each, None if codes is None else codes * taken)
            for (each, codes), taken in zip(operands, (first, ~first), strict=False)
        ]

    def spoilt_by(self, code: int | None) -> Tensor:
        """Return the elements that are still not finite once what has any other origin is replaced by zeros."""
        if code not in self._spoilt:
            self._spoilt[code] = torch.zeros_like(self.values, dtype=torch.bool)
            if not self._step.is_opaque:
                op, operands = self._step.op, (_only(code, *operand) for operand in self._operands)
                args, kwargs = tensors.mapped(Tensor, lambda _: next(operands), self._arguments)
                with contextlib.suppress(RuntimeError):  # It may refuse zeros, as a factorisation does.
                    result = operators.produced(op, args, kwargs, op(*args, **kwargs))[self._number]
                    self._spoilt[code] |= ~computable(result).isfinite()
        return self._spoilt[code]

    def makes_mask(self) -> bool:
        """Say whether it fills in a written infinity, takes the log of flags, or makes the lowest number overflow."""
        if self._name not in _ARITHMETIC and any(_is_infinity(leaf) for leaf in tensors.leaves(self._arguments)):
            return True
        if self._name == "log" and _holds_flags(self._step.operands[0]):
            return bool((self.values == 0).any() and ((self.values == 0) | self.values.isneginf()).all())
        floats = [tensor for tensor, _ in self._operands if tensor.is_floating_point() and tensor.numel()]
        lowest = any(computable(tensor).min() == torch.finfo(tensor.dtype).min for tensor in floats)
        return self._name == "lift_fresh" or (lowest and PLUS_INF not in tensors.nonfinite(self.values))

    def is_swamped(self) -> bool:
        """Say whether a mask has taken over a reduction, as it does a mean or the loss of a masked class."""
        sizes = [tensor.numel() for tensor, codes in self._operands if codes is not None and codes.any()]
        shrinks = self.values.numel() < max(sizes, default=0)
        signs = {kind for tensor, _ in self._operands for kind in tensors.nonfinite(tensor)} if shrinks else set()
        return shrinks and (not self.values.isfinite().any() or not signs >= set(tensors.nonfinite(self.values)))

    def origin(self, rank: Rank, where: Tensor, cause: Origin | None) -> Origin:
        operands = [tensor for tensor, _ in self._operands]
        summaries, step = list(map(tensors.summarise, operands)), self._step
        kept = [] if rank is Rank.MASK else tensors.copies(operands)
        return Origin(rank, _kind(self.values[where]), step.position, self._name, summaries, None, cause, step, kept)


def _least(rank: int) -> int:
    return rank * _MOST_ORIGINS


def _zeros(tensor: Tensor) -> Tensor:
    return torch.zeros(tensor.shape, dtype=torch.int32, device=tensor.device)


def _kind(values: Tensor) -> str:
    return next(kind for kind in (NAN, PLUS_INF, MINUS_INF) if kind in tensors.nonfinite(values))


def _is_infinity(value: object) -> bool:
    return isinstance(value, float) and math.isinf(value)


def _holds_flags(value: Value) -> bool:
    """Say whether it is made as a mask is. Other zeros and ones may be probabilities that have saturated."""
    while value.step and (operators.is_view(value.step.op) or operators.name_of(value.step.op) == "_to_copy"):
        value = value.step.operands[0]
    if value.step and operators.name_of(value.step.op).rstrip("_") in ("tril", "triu"):
        return True
    return value.dtype == torch.bool


def _only(code: int | None, tensor: Tensor, shadow: Tensor | None) -> Tensor:
    copy: Tensor = tensors.copies([tensor])[0]
    return copy if shadow is None else copy.masked_fill((shadow > 0) & (shadow != (code or 0)), 0)
