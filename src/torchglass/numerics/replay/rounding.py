"""Tells a wrong result from one that is rounded differently.

The reference is the captured graph in float64. A result may be as far from that as eager's is, or as far as any other
honest way of rounding would take it, which is measured by rounding in other ways.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from torchglass.numerics.replay import bounds, operators, tensors
from torchglass.numerics.replay.calls import Call, Results
from torchglass.numerics.replay.stepper import Slot, Stepper
from torchglass.numerics.replay.tensors import Shadow, Summary, as_reals, with_float64

MARGIN = 3
"""How many times the honest error a result may have."""
_MOST_DIFFERENCES = 8
_SEEDS = (1, -1, 2, -2, 3, -3, 4, -4)
"""A seed and its negative round in opposite ways, so one of them crosses any threshold that is within reach."""


@dataclass(frozen=True)
class Difference:
    slot: Slot
    expected: Summary
    actual: Summary
    allowed: float = 0
    """An error of one element that is honest, or else well below the one that there is."""
    largest: float | None = None
    """The largest error of one element. None if the two differ in shape, in type or in what is finite."""
    relative: float | None = None
    """The norm of the error over that of the reference, like `honest`."""
    honest: float | None = None
    """The most that rounding was seen to cause."""


def precision(dtype: torch.dtype) -> float:
    """The relative error of an operation. Those in half precision work in float32, and round only once."""
    if not (dtype.is_floating_point or dtype.is_complex):
        return 0
    return torch.finfo(dtype).eps * (1 if dtype.itemsize <= 2 else 8)


def tolerance(dtype: torch.dtype) -> float:
    """A relative error that is not worth a closer look."""
    return precision(dtype) * (1 if dtype.itemsize <= 2 else 16)


class EagerComparator:
    """Compares one call with eager. It replays no more than it takes to decide."""

    def __init__(self, call: Call) -> None:
        self.eager = call.replay()
        self._call = call
        self._roundings: dict[int, Results] = {}

    def differences(self, actual: Results) -> dict[Slot, Difference]:
        """The first few of these results that rounding does not explain."""
        verdicts = (self._comparator(slot, tensor.detach()) for slot, tensor in actual.items() if self._knows(slot))
        return {each.slot: each for each in itertools.islice(filter(None, verdicts), _MOST_DIFFERENCES)}

    def _knows(self, slot: Slot) -> bool:
        """A compiler may call an operator more often than eager does, to save memory."""
        return slot in self.eager.results if slot.kind == "operand" else slot not in self.eager.unknown

    def _comparator(self, slot: Slot, actual: Tensor) -> Difference | None:
        eager = self.eager.results.get(slot)
        if eager is None:  # A gradient that eager has no need to compute.
            eager = torch.zeros_like(actual)
        difference = functools.partial(self._difference, slot, eager, actual)
        if (eager.shape, eager.dtype) != (actual.shape, actual.dtype):
            return difference()
        if _is_close(actual, eager):
            return None
        got, reference = as_reals(actual), self._rounded(0, slot, eager)
        settled, honest = torch.ones_like(got, dtype=torch.bool), (0.0, 0.0)
        for other in self._honest_results(slot, eager):
            # Near an overflow, and in memory that was never written, honest results disagree on what is finite.
            settled &= _kinds(other) == _kinds(reference)
            finite = settled & reference.isfinite()
            honest = max(honest[0], (norms := _norms((other - reference)[finite]))[0]), max(honest[1], norms[1])
            error, size = _norms((got - reference)[finite]), _norms(reference[finite])
            same_kinds = torch.equal(_kinds(got)[settled], _kinds(reference)[settled])
            allowed = [MARGIN * noise + tolerance(eager.dtype) * own for noise, own in zip(honest, size, strict=True)]
            if same_kinds and all(each <= limit for each, limit in zip(error, allowed, strict=True)):
                return None
        if not same_kinds:
            return difference(allowed[1])
        return difference(
            min(allowed[1], error[1] / 2), error[1], *((error[0] / size[0], honest[0] / size[0]) if size[0] else ())
        )

    def _difference(self, slot: Slot, eager: Tensor, actual: Tensor, *errors: float) -> Difference:
        return Difference(slot, tensors.summarise(eager), tensors.summarise(actual), *errors)

    def _honest_results(self, slot: Slot, eager: Tensor) -> Iterator[Tensor]:
        yield as_reals(eager)
        for seed in _SEEDS:
            yield self._rounded(seed, slot, eager)

    def _rounded(self, seed: int, slot: Slot, eager: Tensor) -> Tensor:
        if seed not in self._roundings:
            wide = _Wide(seed)
            replay = self._call.replay(stepper=wide)
            self._roundings[seed] = {each: wide.of(tensor) for each, tensor in replay.results.items()}
        result = self._roundings[seed].get(slot, eager)
        return as_reals(result if result.shape == eager.shape else eager)


def _is_close(actual: Tensor, eager: Tensor) -> bool:
    if torch.equal(tensors.computable(actual), tensors.computable(eager)):
        return True
    got, wanted = as_reals(actual), as_reals(eager)
    if tensors.nonfinite(actual) or tensors.nonfinite(eager):
        if not torch.equal(_kinds(got), _kinds(wanted)):
            return False
        got, wanted = got[wanted.isfinite()], wanted[wanted.isfinite()]
    pairs = zip(_norms(got - wanted), _norms(wanted), strict=True)
    return all(error <= tolerance(eager.dtype) * size for error, size in pairs)


def _norms(vector: Tensor) -> tuple[float, float]:
    """The first sees an error that is spread out, and the second one that is in a few elements."""
    return (torch.linalg.vector_norm(vector).item(), vector.abs().max().item()) if len(vector) else (0.0, 0.0)


def _kinds(vector: Tensor) -> Tensor:
    return vector.masked_fill(vector.isfinite(), 0).nan_to_num(1, 2, 3)


class _Wide(Stepper):
    """Repeats each operation in float64, on shadows. With a seed other than 0, it rounds each result in its own way.

    The graph itself runs as it is, so autocast, autograd and the random stream see the types that they expect.
    """

    def __init__(self, seed: int) -> None:
        super().__init__()
        self._seed = seed
        self._shadow = Shadow()

    def of(self, tensor: Tensor) -> Tensor:
        shadow = None if tensor.is_conj() or tensor.is_neg() else self._shadow.get(tensor)
        return _widen(tensor.detach()) if shadow is None else shadow

    def admit(self, slot: Slot, tensor: Tensor) -> None:
        # The terms of a sum can cancel within one operation. Disturbing them shows how much that matters.
        if self._seed and tensor.is_floating_point() and tensor.itemsize > 2:
            self._keep_approximately(tensor, self.of(tensor))

    def step(self, op: Any, args: Any, kwargs: Any) -> Any:
        if operators.is_view(op):
            return op(*args, **kwargs)
        exact = self._exactly(op, args, kwargs)
        result = super().step(op, args, kwargs)
        for number, tensor in enumerate(operators.produced(op, args, kwargs, result)):
            wide = _widened(tensor.dtype)
            if operators.is_uninitialised(op):
                garbage = (math.inf if self._seed else math.nan) if tensors.is_inexact(tensor) else abs(self._seed)
                self._shadow.set(
                    tensor, torch.full_like(tensor, garbage, dtype=wide, device=with_float64(tensor.device))
                )
            elif number < len(exact) and exact[number].shape == tensor.shape:
                values = exact[number].to(wide)
                self._keep(tensor, values, torch.float32 if tensor.dtype == wide else tensor.dtype)
            else:
                self._keep_approximately(tensor, _widen(tensor).clone())
        return result

    def _exactly(self, op: Any, args: Any, kwargs: Any) -> list[Tensor]:
        """Repeat an operation in float64, or return nothing for one that has to be taken as it is."""
        if not operators.is_built_in(op) or operators.draws(op, args, kwargs) or op.namespace == "profiler":
            return []
        changed = set(map(id, operators.written(op, args, kwargs)))

        def widen(value: object) -> object:
            if isinstance(value, Tensor):
                return self.of(value).clone() if id(value) in changed else self.of(value)
            if isinstance(value, torch.device):
                return with_float64(value)
            return _widened(value) if isinstance(value, torch.dtype) else value

        args, kwargs = tensors.mapped(object, widen, (args, kwargs))
        try:
            bounds.require_in_range(op, args, kwargs)
            return operators.produced(op, args, kwargs, op(*args, **kwargs))
        except (RuntimeError, IndexError):  # It has no kernel for float64, or the two have come apart.
            return []

    def _keep_approximately(self, tensor: Tensor, values: Tensor) -> None:
        self._keep(tensor, values, torch.float8_e5m2 if tensor.itemsize <= 2 else torch.bfloat16)

    def _keep(self, tensor: Tensor, values: Tensor, exact_in: torch.dtype) -> None:
        """Elements that `exact_in` can hold needed no rounding, like those of a mask, and are left alone."""
        if self._seed and tensor.is_floating_point():
            # Made from the value itself, so that equal values stay equal.
            noise = torch.sin(torch.frexp(values.abs()).mantissa * (self._seed * 1_000_003.7)).nan_to_num(0)
            rounded = (values * (1 + precision(tensor.dtype) * noise)).to(tensor.dtype).double()
            values = torch.where(values.to(exact_in).double() == values, values, rounded)
        self._shadow.set(tensor, values)


def _widen(tensor: Tensor) -> Tensor:
    return tensor.to(with_float64(tensor.device)).to(_widened(tensor.dtype))


def _widened(dtype: torch.dtype) -> torch.dtype:
    return torch.complex128 if dtype.is_complex else torch.float64 if dtype.is_floating_point else dtype
