"""Checks the operands of an operation before a replay issues it.

A replay rounds differently, so it can come to an index that is out of range where the program did not. The CPU raises
for that. A GPU has a device-side assert, which ends the process's use of the device.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from torchglass.tensors import operators

_ALONG_DIM = ("gather", "scatter", "scatter_add", "scatter_reduce", "index_select", "index_add", "index_reduce")
_ALONG_DIM_WRAPPING = ("index_copy", "index_fill")
_BY_INDICES = ("index", "index_put", "index_put_impl", "unsafe_index", "unsafe_index_put")
_BAGS = ("embedding", "embedding_bag", "embedding_bag_forward_only", "embedding_renorm")
_LOSSES = ("nll_loss", "nll_loss2d", "multi_margin_loss")
_PROBABILITIES = {"binary_cross_entropy": ("self", "target"), "bernoulli": ("p",)}

_Range = tuple[Tensor, float, float]
"""Values, and the least and the most that they may be."""


class OutOfRange(IndexError):
    """The operation was not issued."""


def require_in_range(op: Any, args: Any, kwargs: Any) -> None:
    name = operators.name_of(op).strip("_").removesuffix("_forward").removesuffix("_backward")
    if not hasattr(op, "_schema") or not is_checked(name):
        return
    for values, least, most in _ranges(name, operators.bound(op, args, kwargs)):
        if type(values) is Tensor and values.numel() and not values.is_meta:
            low, high = (bound.item() for bound in values.aminmax())
            if not least <= low <= high <= most:
                raise OutOfRange(f"`{name}` would be given values from {low} to {high}, and takes {least} to {most}")


def is_checked(name: str) -> bool:
    others = ("take", "put", "embedding_dense", "multinomial", "assert_async", "repeat_interleave")
    return name in (*_ALONG_DIM, *_ALONG_DIM_WRAPPING, *_BY_INDICES, *_BAGS, *_LOSSES, *_PROBABILITIES, *others)


def _ranges(name: str, given: dict[str, Any]) -> Iterator[_Range]:
    own = given.get("self")
    if name in (*_ALONG_DIM, *_ALONG_DIM_WRAPPING) and own is not None:
        size = own.size(given["dim"]) if own.dim() else 1
        yield given["index"], -size if name == "index_fill" else 0, size - 1
    elif name in _BY_INDICES:
        yield from _ranges_of_indices(given["self"], given["indices"])
    elif name in ("take", "put"):
        yield given["index"], -given["self"].numel(), given["self"].numel() - 1
    elif name in (*_BAGS, "embedding_dense") and "indices" in given:
        table = given.get("weight", own)
        yield given["indices"], 0, (given["num_weights"] if "num_weights" in given else len(table)) - 1  # type: ignore[arg-type]
    elif name in _LOSSES:
        target, scores = given["target"], given["self"]
        counted = target[target != given["ignore_index"]] if "ignore_index" in given else target
        yield counted, 0, scores.size(min(1, scores.dim() - 1)) - 1
    elif name in _PROBABILITIES:
        keys = _PROBABILITIES[name] if name != "bernoulli" or "p" in given else ("self",)
        yield from ((given[key], 0, 1) for key in keys if isinstance(given.get(key), Tensor))
    elif name == "multinomial":
        yield given["self"], 0, torch.finfo(given["self"].dtype).max
        yield given["self"].amax(-1).gt(0).int(), 1, 1
    elif name == "assert_async":
        yield given["self"].bool().int(), 1, 1
    elif name == "repeat_interleave" and isinstance(given.get("repeats"), Tensor):
        yield given["repeats"], 0, float("inf")
        if (total := given.get("output_size")) is not None and own is None:
            yield given["repeats"].sum(), total, total


def _ranges_of_indices(tensor: Tensor, indices: list[Tensor | None]) -> Iterator[_Range]:
    dim = 0
    for index in indices:
        is_mask = index is not None and index.dtype in (torch.bool, torch.uint8)
        if index is not None and not is_mask and dim < tensor.dim():
            yield index, -tensor.size(dim), tensor.size(dim) - 1
        dim += index.dim() if index is not None and is_mask else 1
