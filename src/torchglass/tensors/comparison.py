"""Tells a wrong tensor from one that is rounded differently. Every element counts.

The reference is eager's computation in higher precision. A result may be as far from that as eager's own is, or as far
as another honest way of rounding takes it. The caller supplies those results, one by one for as long as a difference
remains, since each costs a run.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from torchglass import tensors
from torchglass.tensors.stores import Elements, pieces

MARGIN = 3
"""How many times the honest error a result may have."""
_IRRELEVANT = 1024
"""An element that is this many times larger than all that are in dispute excuses none of them, like a mask's -1e9."""


@dataclass(frozen=True)
class Difference:
    how: str
    """What the tensor has, and what eager has in its place."""
    allowed: float = 0
    """An error of one element that is honest, or else well below the one that there is."""
    largest: float | None = None
    """The largest error of one element. None if the two differ in shape, in type or in what is finite."""
    relative: float | None = None
    """The norm of the error over that of the reference, like `honest`."""
    honest: float | None = None
    """The most that rounding was seen to cause."""


def precision(dtype: torch.dtype) -> float:
    """Return the relative error of an operation. Those in half precision work in float32, and round only once."""
    if not (dtype.is_floating_point or dtype.is_complex):
        return 0
    return torch.finfo(dtype).eps * (1 if dtype.itemsize <= 2 else 8)


def tolerance(dtype: torch.dtype) -> float:
    """Return a relative error that is not worth a closer look."""
    return precision(dtype) * (1 if dtype.itemsize <= 2 else 16)


def difference(
    actual: Elements, eager: Elements, honest: Sequence[Elements] = (), before: Elements | None = None
) -> Difference | None:
    """Return how a tensor differs from eager's, unless the results in `honest` explain that.

    The first of those is the reference. `before` is what the tensor held earlier, if it was updated: the error is then
    set against the update, which may be far smaller than the values.
    """
    if (actual.shape, actual.dtype) != (eager.shape, eager.dtype):
        return Difference(f"it is {_form(actual)}, where eager has {_form(eager)}")
    if (dispute := _Dispute.between(actual, eager)) is None:
        return None
    reference, *others = [each if each.shape == eager.shape else eager for each in honest] or [eager]
    others = [eager, *others] if honest else []
    error, size, noises, has_same_kinds = _Norms(), _Norms(), [_Norms() for _ in others], True
    origin = [before] if before is not None and before.shape == eager.shape else []
    for got, wanted, *rest in _as_reals(actual, reference, *others, *origin):
        start = rest.pop().nan_to_num(0, 0, 0) if origin else 0
        counts = wanted.abs() <= dispute.ceiling * _IRRELEVANT
        if not all(math.isfinite(each.sum()) for each in (got, wanted, *rest)):
            # Near an overflow, and in memory that was never written, honest results disagree on what is finite.
            settled = torch.ones_like(counts)
            for other in rest:
                settled &= _kinds(other) == _kinds(wanted)
            has_same_kinds &= torch.equal(_kinds(got)[settled], _kinds(wanted)[settled])
            counts &= settled & wanted.isfinite()
        error.add(off := got - wanted, counts & (off.abs() > _last_digit(eager.dtype) * wanted.abs()))
        size.add(wanted - start, counts)
        for noise, other in zip(noises, rest, strict=True):
            noise.add(other - wanted, counts)
    most = _Norms(max((each.squares for each in noises), default=0), max((each.largest for each in noises), default=0))
    overall = MARGIN * most.overall + tolerance(eager.dtype) * size.overall
    allowed = MARGIN * most.largest + tolerance(eager.dtype) * size.largest
    if not has_same_kinds:
        return Difference(dispute.how, allowed)
    if error.overall <= overall and error.largest <= allowed:
        return None
    relative = (error.overall / size.overall, most.overall / size.overall) if size.overall else ()
    return Difference(dispute.how, min(allowed, error.largest / 2), error.largest, *relative)


@dataclass
class _Norms:
    """The first sees an error that is spread out, and the second one that is in a few elements."""

    squares: float = 0
    largest: float = 0

    @property
    def overall(self) -> float:
        return math.sqrt(self.squares)

    def add(self, vector: Tensor, counts: Tensor) -> None:
        vector = torch.where(counts, vector, 0)
        self.squares += float(vector.dot(vector))
        self.largest = max(self.largest, float(vector.abs_().max()))


@dataclass(frozen=True)
class _Dispute:
    """The elements that differ from eager's by more than their last digit."""

    ceiling: float
    """The largest of them."""
    how: str

    @classmethod
    def between(cls, actual: Elements, eager: Elements) -> _Dispute | None:
        last_digit = _last_digit(eager.dtype)
        number, ceiling, worst, example = 0, 0.0, -1.0, ""
        for ours, theirs in zip(pieces(actual), pieces(eager), strict=True):
            ours, theirs = tensors.computable(ours), tensors.computable(theirs.to(ours.device))
            if torch.equal(ours, theirs):
                continue
            disputed = ~ours.isclose(theirs, last_digit, 0, equal_nan=True) if last_digit else ours != theirs
            if not (found := int(disputed.count_nonzero())):
                continue
            ours, theirs = ours[disputed], theirs[disputed]
            got, wanted = (tensors.widened(each) if last_digit else each.double() for each in (ours, theirs))
            sizes = torch.maximum(got.abs().nan_to_num(0, 0), wanted.abs().nan_to_num(0, 0))
            number, ceiling = number + found, max(ceiling, float(sizes.max()))
            error, index = (got - wanted).abs().nan_to_num(math.inf, math.inf).max(0)
            if error > worst:
                worst, example = float(error), _both(ours[index].item(), theirs[index].item())
        total = eager.shape.numel()
        where = f" (the worst of {number:,} elements that differ, of {total:,})" if total > 1 else ""
        return cls(ceiling, example + where) if number else None


def _last_digit(dtype: torch.dtype) -> float:
    return torch.finfo(dtype).eps if precision(dtype) else 0


def _both(ours: complex, theirs: complex) -> str:
    if isinstance(ours, int):
        return f"it has {ours}, where eager has {theirs}"
    digits = next((digits for digits in range(6, 17) if f"{ours:.{digits}g}" != f"{theirs:.{digits}g}"), 17)
    return f"it has {ours:.{digits}g}, where eager has {theirs:.{digits}g}"


def _form(elements: Elements) -> str:
    return f"{str(elements.dtype).removeprefix('torch.')}{list(elements.shape)}"


def _as_reals(*all_elements: Elements) -> Iterator[list[Tensor]]:
    for first, *rest in zip(*map(pieces, all_elements), strict=True):
        yield [tensors.as_reals(each.to(tensors.with_float64(first.device))) for each in (first, *rest)]


def _kinds(vector: Tensor) -> Tensor:
    return vector.masked_fill(vector.isfinite(), 0).nan_to_num(1, 2, 3)
