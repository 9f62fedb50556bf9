"""Looks at tensors and copies them."""

from __future__ import annotations

import cmath
import weakref
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from torchglass.tensors.stores import pieces

NAN, PLUS_INF, MINUS_INF = "NaN", "Inf", "-Inf"


@dataclass(frozen=True)
class Summary:
    shape: tuple[int, ...]
    dtype: str
    low: float | None
    """Of the finite elements, if there are any. So is `high`."""
    high: float | None
    nonfinite: dict[str, int]


def leaves(tree: object) -> list[Any]:
    """List the leaves of the containers that operators take. PyTorch's pytrees are far slower."""
    if isinstance(tree, (tuple, list, dict)):
        return [leaf for part in (tree.values() if isinstance(tree, dict) else tree) for leaf in leaves(part)]
    return [tree]


def mapped(kind: type, function: Callable[[Any], object], tree: Any) -> Any:
    """Applies the function to the leaves of this type."""
    if isinstance(tree, dict):
        return {key: mapped(kind, function, part) for key, part in tree.items()}
    if isinstance(tree, (tuple, list)):
        parts = [mapped(kind, function, part) for part in tree]
        return parts if isinstance(tree, list) else tuple(parts)
    return function(tree) if isinstance(tree, kind) else tree


def tensors_in(tree: object) -> list[Tensor]:
    return [leaf for leaf in leaves(tree) if isinstance(leaf, Tensor)]


def is_plain(tensor: Tensor) -> bool:
    """Say whether using it runs PyTorch's code alone. A subclass may bring the program's."""
    return type(tensor) in (Tensor, torch.nn.Parameter)


def are_equal(first: Tensor, second: Tensor) -> bool:
    """Compare two tensors, taking a NaN to equal a NaN."""
    if (first.shape, first.dtype) != (second.shape, second.dtype):
        return False
    pairs = zip(map(computable, pieces(first)), map(computable, pieces(second)), strict=True)
    return all(a.equal(b) or (is_inexact(a) and a.allclose(b, 0, 0, equal_nan=True)) for a, b in pairs)


def is_inexact(tensor: Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()


def computable(tensor: Tensor) -> Tensor:
    """Convert 8-bit floats to float32, since they have hardly any operations."""
    return tensor.float() if tensor.is_floating_point() and tensor.element_size() == 1 else tensor


def is_capturing() -> bool:
    """Say whether the program is capturing a CUDA graph. To wait for the device or read from it is then an error."""
    return bool(torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing())  # type: ignore[no-untyped-call]


def with_float64(device: torch.device) -> torch.device:
    """Return where to compute a reference for a device. Apple's MPS has no float64."""
    return torch.device("cpu") if device.type == "mps" else device


def wide_type(dtype: torch.dtype) -> torch.dtype:
    return torch.complex128 if dtype.is_complex else torch.float64 if dtype.is_floating_point else dtype


def widened(tensor: Tensor) -> Tensor:
    return tensor.to(with_float64(tensor.device)).to(wide_type(tensor.dtype))


def as_reals(tensor: Tensor) -> Tensor:
    """Return a flat float64 vector, with two elements for a complex number."""
    tensor = tensor.detach().to(with_float64(tensor.device))
    return (torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor).double().flatten()


def nonfinite(tensor: Tensor) -> dict[str, int]:
    """Count the elements of each kind that is not finite. This is all that a healthy call pays for."""
    if not is_inexact(tensor):
        return {}
    tensor = tensor._values() if tensor.is_sparse else tensor.detach()  # An embedding's gradient may be sparse.
    if not tensor.numel() or (tensor.itemsize > 1 and _is_plainly_finite(tensor)):
        return {}
    counts = torch.stack([_counts(piece) for piece in pieces(tensor)]).sum(0).tolist()
    return {kind: number for kind, number in zip((NAN, PLUS_INF, MINUS_INF), counts, strict=True) if number}


def _is_plainly_finite(tensor: Tensor) -> bool:
    """Check the sum, which is far quicker than `isfinite` and takes no memory. If it overflows, check the bounds."""
    if cmath.isfinite(tensor.sum().item()):
        return True
    return not tensor.is_complex() and all(map(cmath.isfinite, (tensor.amin().item(), tensor.amax().item())))


def _counts(piece: Tensor) -> Tensor:
    values = as_reals(piece) if piece.is_complex() else computable(piece)
    return torch.stack([where.count_nonzero() for where in (values.isnan(), values.isposinf(), values.isneginf())])


def summarise(tensor: Tensor) -> Summary:
    finite = (values[values.isfinite()] for values in map(as_reals, pieces(tensor)))
    bounds = [bound.item() for values in finite if len(values) for bound in values.aminmax()]
    low, high = min(bounds, default=None), max(bounds, default=None)
    return Summary(tuple(tensor.shape), str(tensor.dtype).removeprefix("torch."), low, high, nonfinite(tensor))


def copies(values: Sequence[Any]) -> list[Any]:
    """Copy the tensors among these values. The copies are detached, and keep their strides and overlaps."""
    sharing = defaultdict(list)
    for index, value in enumerate(values):
        if isinstance(value, Tensor):
            sharing[id(value.untyped_storage())].append(index)
    result = list(values)
    for indices in sharing.values():
        for index, copy in zip(indices, _copy_together([values[index] for index in indices]), strict=True):
            result[index] = copy
    return result


def copy_of_storage(tensor: Tensor) -> Tensor:
    """Return a copy from which any other view of the same memory can be made."""
    return _like(tensor, tensor.untyped_storage().clone(), 0)  # type: ignore[no-untyped-call]


def _copy_together(tensors: list[Tensor]) -> list[Tensor]:
    # A batch is often a slice of a whole data set, so only the bytes that are in use are copied.
    starts, ends = zip(*map(span, tensors), strict=True)
    start, storage = min(starts) // 64 * 64, tensors[0].untyped_storage()
    if any(map(is_freed, tensors)):
        raise ValueError("the memory of a tensor has been freed")
    copied = over(storage, torch.uint8)[start : max(ends)].clone().untyped_storage()
    return [_like(tensor, copied, start) for tensor in tensors]


def _like(tensor: Tensor, storage: torch.UntypedStorage, skipped_bytes: int) -> Tensor:
    offset = tensor.storage_offset() - skipped_bytes // tensor.itemsize
    copy = over(storage, tensor.dtype).as_strided(tensor.shape, tensor.stride(), offset)
    return flagged(copy, tensor.is_conj(), tensor.is_neg())


def flagged(tensor: Tensor, is_conj: bool, is_neg: bool) -> Tensor:
    """Return the same memory, read as conjugated or negated."""
    tensor = tensor.conj() if is_conj else tensor
    return (torch._neg_view(tensor) if is_neg else tensor).data


def is_freed(tensor: Tensor) -> bool:
    """Say whether its storage was resized under it, as FSDP does."""
    return tensor.numel() > 0 and span(tensor)[1] > tensor.untyped_storage().nbytes()


def bytes_spanned(tensor: Tensor) -> int:
    start, end = span(tensor)
    return end - start


def span(tensor: Tensor) -> tuple[int, int]:
    """Return where its bytes begin and end in its storage."""
    last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    first = int(tensor.storage_offset())
    return first * tensor.itemsize, (first + (last + 1 if tensor.numel() else 0)) * tensor.itemsize


def over(storage: torch.UntypedStorage, dtype: torch.dtype) -> Tensor:
    """Return a vector of all that a storage holds."""
    return torch.empty(0, dtype=dtype, device=storage.device).set_(storage)


class Shadow:
    """Keeps a second value beside each element of a storage, so that views and writes through them need no rules."""

    def __init__(self) -> None:
        self._memory: weakref.WeakKeyDictionary[torch.UntypedStorage, tuple[torch.dtype, Tensor]]
        self._memory = weakref.WeakKeyDictionary()

    def get(self, tensor: Tensor) -> Tensor | None:
        """Writing to the result changes the shadow."""
        dtype, flat = self._memory.get(tensor.untyped_storage(), (None, None))
        if flat is None or dtype != tensor.dtype or span(tensor)[1] > len(flat) * tensor.itemsize:
            return None
        return flat.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())

    def set(self, tensor: Tensor, values: Tensor, *, elsewhere: float | None = None) -> None:
        """The rest of a storage that had no shadow gets `elsewhere`, or by default its own values."""
        if self.get(tensor) is None:
            own = over(tensor.untyped_storage(), tensor.dtype)
            flat = own if elsewhere is None else torch.full_like(own, elsewhere, dtype=values.dtype)
            self._memory[tensor.untyped_storage()] = tensor.dtype, flat.to(values.device).to(values.dtype, copy=True)
        shadow = self.get(tensor)
        assert shadow is not None
        once = tuple(slice(None) if stride else slice(1) for stride in tensor.stride())  # Of an expanded tensor.
        shadow[once] = values[once]
