"""Compares a graph's results with eager's, and runs the graph again for as long as rounding might explain them."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Mapping
from typing import Any, Generic, TypeVar

from torch import Tensor

from torchglass import tensors
from torchglass.dump.text import one_line
from torchglass.tensors import comparison, operators, rounding

_Key = TypeVar("_Key", bound=Hashable)
ROUGHLY = 0.05
"""A relative error that no rounding is expected to cause, for where that cannot be measured."""


class Baseline(Generic[_Key]):
    """Judges the results of one call. `rerun` gives eager's results under the `HonestRun` of a seed."""

    def __init__(self, rerun: Callable[[int], Mapping[_Key, Tensor]]) -> None:
        self.doubt: str | None = None
        """Says why, if a difference was let pass although rounding was not seen to explain it."""
        self._rerun = rerun
        self._runs: dict[int, Mapping[_Key, Tensor]] = {}
        self._error = ""

    def difference(self, key: _Key, actual: Tensor, eager: Tensor) -> comparison.Difference | None:
        honest: list[Tensor] = []
        found = comparison.difference(actual, eager)
        for seed in rounding.SEEDS if (eager.shape, eager.dtype) == (actual.shape, actual.dtype) else ():
            if found:
                honest.append(self._results(seed).get(key, eager))
                found = comparison.difference(actual, eager, honest)
        if found and found.relative is not None and found.relative < ROUGHLY and not any(self._runs.values()):
            self.doubt = f"a result differs from eager's by under {ROUGHLY:.0%}, and measuring rounding {self._error}"
            return None
        return found

    def _results(self, seed: int) -> Mapping[_Key, Tensor]:
        if seed not in self._runs:
            try:
                self._runs[seed] = self._rerun(seed)
            except (RuntimeError, IndexError, TypeError, operators.Unsafe) as error:
                # Memory may run out, or rounding may put an index out of range.
                self._runs[seed], self._error = {}, one_line(f"failed with {type(error).__name__}: {error}")
        return self._runs[seed]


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

    def _disturbed_operand(self, tensor: Tensor) -> Tensor:
        """Leave half precision alone. Its sums are taken in float32, so the order of their terms hardly matters."""
        return super()._disturbed_operand(tensor) if tensor.itemsize > 2 else tensors.widened(tensor)


def _can_have_shadow(tensor: Tensor) -> bool:
    is_flagged = tensor.is_conj() or tensor.is_neg() or tensor._is_zerotensor()
    return tensors.is_plain(tensor) and rounding.is_dense(tensor) and not (is_flagged or tensor.is_quantized)
