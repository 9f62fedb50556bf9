"""Gives the comparison what it needs to judge a graph: the same graph in float64, and rounded in other ways."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from torchglass import tensors
from torchglass.numerics.replay.calls import Call, Results
from torchglass.numerics.replay.stepper import Slot, Stepper
from torchglass.tensors import Shadow, Summary, comparison, operators, rounding, with_float64

_MOST_DIFFERENCES = 8


@dataclass(frozen=True)
class Difference:
    slot: Slot
    expected: Summary
    actual: Summary
    error: comparison.Difference


def beyond_rounding(actual: Tensor, eager: Tensor, rounded: Callable[[int], Tensor]) -> comparison.Difference | None:
    """Compare two tensors. `rounded` gives eager's under a seed's rounding, and is asked while they still differ."""
    honest: list[Tensor] = []
    found = comparison.difference(actual, eager)
    for seed in rounding.SEEDS if (eager.shape, eager.dtype) == (actual.shape, actual.dtype) else ():
        if found:
            honest.append(rounded(seed))
            found = comparison.difference(actual, eager, honest)
    return found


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
        found = beyond_rounding(actual, eager, lambda seed: self._rounded(seed, slot, eager))
        return Difference(slot, tensors.summarise(eager), tensors.summarise(actual), found) if found else None

    def _rounded(self, seed: int, slot: Slot, eager: Tensor) -> Tensor:
        if seed not in self._roundings:
            wide = _Wide(seed)
            replay = self._call.replay(stepper=wide)
            self._roundings[seed] = {each: wide.of(tensor) for each, tensor in replay.results.items()}
        return self._roundings[seed].get(slot, eager)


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
        return tensors.widened(tensor.detach()) if shadow is None else shadow

    def admit(self, slot: Slot, tensor: Tensor) -> None:
        # The terms of a sum can cancel within one operation. Disturbing them shows how much that matters.
        if self._seed and tensor.is_floating_point() and tensor.itemsize > 2:
            self._keep_approximately(tensor, self.of(tensor))

    def step(self, op: Any, args: Any, kwargs: Any) -> Any:
        if operators.is_view(op):
            return op(*args, **kwargs)
        exact = rounding.in_float64(op, args, kwargs, self.of)
        result = super().step(op, args, kwargs)
        for number, tensor in enumerate(operators.produced(op, args, kwargs, result)):
            wide = tensors.wide_type(tensor.dtype)
            if operators.is_uninitialised(op):
                garbage = (math.inf if self._seed else math.nan) if tensors.is_inexact(tensor) else abs(self._seed)
                self._shadow.set(
                    tensor, torch.full_like(tensor, garbage, dtype=wide, device=with_float64(tensor.device))
                )
            elif number < len(exact) and exact[number].shape == tensor.shape:
                values = exact[number].to(wide)
                self._keep(tensor, values, torch.float32 if tensor.dtype == wide else tensor.dtype)
            else:
                self._keep_approximately(tensor, tensors.widened(tensor).clone())
        return result

    def _keep_approximately(self, tensor: Tensor, values: Tensor) -> None:
        self._keep(tensor, values, torch.float8_e5m2 if tensor.itemsize <= 2 else torch.bfloat16)

    def _keep(self, tensor: Tensor, values: Tensor, exact_in: torch.dtype) -> None:
        """Elements that `exact_in` can hold needed no rounding, like those of a mask, and are left alone."""
        if self._seed and tensor.is_floating_point():
            rounded = rounding.disturbed(values, self._seed, comparison.precision(tensor.dtype))
            rounded = rounded.to(tensor.dtype).double()
            values = torch.where(values.to(exact_in).double() == values, values, rounded)
        self._shadow.set(tensor, values)
