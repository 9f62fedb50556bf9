"""Compares a graph's results with eager's, and runs the graph again for as long as rounding might explain them."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Hashable, Mapping
from typing import Any, Generic, TypeVar

from torch import Tensor

from torchglass import tensors
from torchglass.tensors import comparison, operators, rounding

_Key = TypeVar("_Key", bound=Hashable)
ROUGHLY = 0.05
"""A relative error that no rounding is expected to cause, for where that cannot be measured."""


class Baseline(Generic[_Key]):
    """Judges the results of one call. `rerun` gives eager's results under the `HonestRun` of a seed."""

    def __init__(self, rerun: Callable[[int], Mapping[_Key, Tensor]]) -> None:
        @functools.cache
        def results(seed: int) -> Mapping[_Key, Tensor]:
            try:
                return rerun(seed)
            except (RuntimeError, IndexError, TypeError, operators.Unsafe):  # Rounding may put an index out of range.
                return {}

        self._results = results

    def difference(self, key: _Key, actual: Tensor, eager: Tensor) -> comparison.Difference | None:
        honest: list[Tensor] = []
        found = comparison.difference(actual, eager)
        for seed in rounding.SEEDS if (eager.shape, eager.dtype) == (actual.shape, actual.dtype) else ():
            if found:
                honest.append(self._results(seed).get(key, eager))
                found = comparison.difference(actual, eager, honest)
        is_small = found is not None and found.relative is not None and found.relative < ROUGHLY
        return None if is_small and not any(map(self._results, rounding.SEEDS)) else found


class HonestRun(rounding.Rerounding):
    """Runs a graph as another correct compiler might. Memory that nothing has written differs from seed to seed.

    With the seed 0, it keeps a float64 shadow of each tensor, and never rounds that. A fused kernel does not round its
    intermediate values either, so it may have a number where eager overflows or cancels.
    """

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self._shadow = tensors.Shadow()

    def exact(self, tensor: Tensor) -> Tensor:
        """Return the values that this run has for a tensor."""
        shadow = self._shadow.get(tensor) if _can_have_shadow(tensor) else None
        return tensor.detach() if shadow is None else shadow

    def step(self, op: Any, args: Any, kwargs: Any) -> Any:
        if operators.is_uninitialised(op):
            result, garbage = self.run(op, args, kwargs), math.inf if self._seed else math.nan
            return result.fill_(garbage if tensors.is_inexact(result) else 100 * (self._seed % 2))
        if self._seed or operators.is_view(op):
            return super().step(op, args, kwargs)
        is_dense = all(map(rounding.is_dense, tensors.tensors_in((args, kwargs))))
        wide = rounding.in_float64(op, args, kwargs, lambda each: tensors.widened(self.exact(each))) if is_dense else []
        result = self.run(op, args, kwargs)
        for number, tensor in enumerate(operators.produced(op, args, kwargs, result)):
            if _can_have_shadow(tensor):
                is_known = number < len(wide) and wide[number].shape == tensor.shape
                values = wide[number].to(tensors.wide_type(tensor.dtype)) if is_known else tensors.widened(tensor)
                self._shadow.set(tensor, values)
        return result


def _can_have_shadow(tensor: Tensor) -> bool:
    is_flagged = tensor.is_conj() or tensor.is_neg() or tensor._is_zerotensor()
    return tensors.is_plain(tensor) and rounding.is_dense(tensor) and not (is_flagged or tensor.is_quantized)
