"""Reduces tensors to a few numbers, by which two runs can be compared."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import torch

from torchglass.dump.measurements import TensorDigest
from torchglass.profiling import autograd

_SAMPLE_SIZE = 32
_MOST_TENSORS = 16


def of_result(result: object) -> tuple[TensorDigest, ...]:
    values = (leaf if torch.is_tensor(leaf) else torch.tensor(float(leaf)) for leaf in autograd.leaves(result))
    return tuple(map(_digest, list(filter(_is_plain, values))[:_MOST_TENSORS]))


def of_gradients(parameters: Iterable[Any]) -> tuple[TensorDigest, ...]:
    """Sum the gradients of each shape, since a compiled graph and an eager one reach them in different orders."""
    sums: dict[tuple[int, ...], torch.Tensor] = {}
    for gradient in (each.grad for each in parameters if each.grad is not None and _is_plain(each.grad)):
        sums[tuple(gradient.shape)] = gradient.detach() + sums.get(tuple(gradient.shape), 0)
    return tuple(_digest(sums[shape]) for shape in sorted(sums)[:_MOST_TENSORS])


def _is_plain(tensor: torch.Tensor) -> bool:
    is_dense = tensor.layout == torch.strided and not (tensor.is_nested or tensor.is_meta or tensor.is_quantized)
    return (
        type(tensor) in (torch.Tensor, torch.nn.Parameter)
        and is_dense
        and not torch._C._functorch.is_functorch_wrapped_tensor(tensor)
    )


def _digest(tensor: torch.Tensor) -> TensorDigest:
    values = tensor.detach().reshape(-1)
    values = values.abs() if values.is_complex() else values
    sample = values[:: max(1, -(-len(values) // _SAMPLE_SIZE))].float().nan_to_num(0, 0, 0)
    magnitude, nonfinite = float(torch.linalg.vector_norm(values.float(), 1)), 0
    if not magnitude < float("inf"):
        nonfinite = int((~values.isfinite()).sum())
        magnitude = float(values.cpu().double().nan_to_num(0, 0, 0).abs().sum())
    dtype = str(tensor.dtype).removeprefix("torch.")
    return TensorDigest(tuple(tensor.shape), dtype, magnitude / (len(values) or 1), nonfinite, tuple(sample.tolist()))
