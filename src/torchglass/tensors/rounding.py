"""Runs any eager code as another honest implementation might, to show how much of its result is rounding."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from torchglass import tensors
from torchglass.tensors import bounds, operators
from torchglass.tensors.comparison import precision
from torchglass.tensors.modes import PlainMode
from torchglass.tensors.stores import pieces

SEEDS = (0, 1, -1, 2, -2, 3, -3, 4, -4)
"""0 is the reference. A seed and its negative round in opposite ways, so one crosses any threshold within reach."""
_ROUND_ONCE = frozenset(("add", "sub", "mul", "div", "addcmul", "addcdiv", "lerp", "neg", "copy", "to_copy", "clone"))
"""Any implementation has these right to the last digit."""
_LARGEST = 2**24
"""An operation on more elements is taken as eager computes it, since float64 would take too much memory."""


def is_dense(tensor: Tensor) -> bool:
    return tensor.layout == torch.strided and not (tensor.is_nested or tensor.is_meta)


def in_float64(op: Any, args: Any, kwargs: Any, widen: Any) -> list[Tensor]:
    """Repeat an operation on what `widen` gives for each tensor. Returns nothing if that cannot be done."""
    if not operators.is_built_in(op) or operators.draws(op, args, kwargs) or op.namespace == "profiler":
        return []
    changed = set(map(id, operators.written(op, args, kwargs)))

    def widened(value: object) -> object:
        if isinstance(value, Tensor):
            return widen(value).clone() if id(value) in changed else widen(value)
        if isinstance(value, torch.device):
            return tensors.with_float64(value)
        return tensors.wide_type(value) if isinstance(value, torch.dtype) else value

    args, kwargs = tensors.mapped(object, widened, (args, kwargs))
    try:
        bounds.require_in_range(op, args, kwargs)
        return operators.produced(op, args, kwargs, op(*args, **kwargs))
    except (RuntimeError, IndexError):  # It has no kernel for float64, or the two have come apart.
        return []


class Rerounding(PlainMode):
    """Computes each operation in float64, and rounds the result to its own type: correctly, or as the seed says.

    The code sees the types and the random numbers that it always sees, and no memory is held between operations.
    """

    def __init__(self, seed: int) -> None:
        super().__init__()
        self._seed = seed

    def step(self, op: Any, args: Any, kwargs: Any) -> Any:
        if not isinstance(op, torch._ops.OpOverload) or operators.is_view(op) or operators.is_uninitialised(op):
            return self.run(op, args, kwargs)
        bounds.require_in_range(op, args, kwargs)
        name = operators.name_of(op).removeprefix("_foreach").strip("_")
        given = tensors.tensors_in((args, kwargs))
        if not (all(map(is_dense, given)) and any(map(tensors.is_inexact, given))) or operators.is_collective(op):
            return self.run(op, args, kwargs)
        # The terms of a sum can cancel within one operation. Disturbing them shows how much that matters.
        is_sum = name not in _ROUND_ONCE and not operators.has_tag(op, "pointwise") and op._schema.returns
        widen = self._disturbed_operand if is_sum else tensors.widened
        exact = in_float64(op, args, kwargs, widen) if sum(map(Tensor.numel, given)) <= _LARGEST else []
        result = self.run(op, args, kwargs)
        for number, tensor in enumerate(operators.produced(op, args, kwargs, result)):
            if tensors.is_inexact(tensor) and tensor.layout == torch.strided and all(tensor.stride()):
                values = exact[number] if number < len(exact) and exact[number].shape == tensor.shape else None
                self._round(tensor, values, name in _ROUND_ONCE)
        return result

    def run(self, op: Any, args: Any, kwargs: Any) -> Any:
        return op(*args, **kwargs)

    def _disturbed_operand(self, tensor: Tensor) -> Tensor:
        values = tensors.widened(tensor)
        return self._disturbed(values, precision(tensor.dtype)) if tensors.is_inexact(tensor) else values

    def _round(self, tensor: Tensor, exact: Tensor | None, rounds_once: bool) -> None:
        error = torch.finfo(tensor.dtype).eps if rounds_once else precision(tensor.dtype)
        if exact is not None:
            tensor.copy_(self._disturbed(exact, error))
        elif self._seed:
            for piece in pieces(tensor) if tensor.is_contiguous() else [tensor]:
                piece.copy_(self._disturbed(tensors.widened(piece), error))

    def _disturbed(self, values: Tensor, error: float) -> Tensor:
        """Whole numbers and simple fractions needed no rounding, like those of a mask, and are left alone."""
        if not self._seed:
            return values
        if values.is_complex():
            return torch.complex(*(self._disturbed(part, error) for part in (values.real, values.imag)))
        # The noise is made from each value, so that equal values stay equal.
        noise = torch.sin(torch.frexp(values.abs()).mantissa * (self._seed * 1_000_003.7)).nan_to_num(0)
        is_exact = (values * 8).frac().nan_to_num(0) == 0
        return torch.where(is_exact, values, values * (1 + error * noise))
