"""Describes the ways in which a script makes an input."""

from __future__ import annotations

import dataclasses
import math
import string
import textwrap
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import Tensor

from torchglass import tensors
from torchglass.reproduction import syntax

_Self = TypeVar("_Self", bound="Input")
_LONGEST_LITERAL = 80


@dataclass(frozen=True, kw_only=True)
class Input:
    requires_grad: bool = False
    needs: frozenset[str] = frozenset()
    """The keys of the definitions that it uses."""
    remark: str = ""

    def but(self: _Self, **changes: Any) -> _Self:
        return dataclasses.replace(self, **changes)

    @property
    def parts(self) -> tuple[str, ...]:
        """Return the other inputs that it is made from."""
        return ()

    def code(self, name: str, default: torch.dtype) -> str:
        """Return the expression that makes it, in a script with this default type for floats."""
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class Plain(Input):
    """A value that is no tensor."""

    expression: str
    number: int | None = None
    """The value if it is an integer, and so may be a size."""

    def code(self, name: str, default: torch.dtype) -> str:
        return self.expression


@dataclass(frozen=True, kw_only=True)
class TensorInput(Input):
    shape: tuple[int, ...]
    dtype: torch.dtype
    device: str

    @classmethod
    def like(cls: type[_Self], tensor: Tensor, **fields: Any) -> _Self:
        """Describe a tensor. A size that is no number, as in a jagged tensor, becomes -1."""
        shape = tuple(size if isinstance(size, int) else -1 for size in tensor.shape)
        fields |= {"shape": shape, "dtype": tensor.dtype, "device": str(tensor.device).removesuffix(":0")}
        return cls(requires_grad=tensor.requires_grad, **fields)

    def as_a(self, kind: type[_Self], **fields: Any) -> _Self:
        """Return a tensor like this one that is made in another way."""
        shared = {each.name: getattr(self, each.name) for each in dataclasses.fields(TensorInput)}
        del shared["needs"]
        return kind(**shared, **fields)

    def in_range_of(self, values: Tensor) -> Random:
        """Return random numbers of this form, between the least and the greatest finite element of `values`."""
        summary, number = tensors.summarise(values), float if tensors.is_inexact(values) else int
        otherwise = float(next(iter(summary.nonfinite), 0))
        low, high = (number(otherwise if bound is None else bound) for bound in (summary.low, summary.high))
        return self.as_a(Random, low=low, high=high)

    def _options(self, *implied: torch.dtype) -> str:
        dtype = "" if self.dtype in implied else f", dtype={self.dtype}"
        return dtype + ("" if self.device == "cpu" else f', device="{self.device}"')


@dataclass(frozen=True, kw_only=True)
class Loaded(TensorInput):
    """Real values, which the script loads from a file."""

    room: int
    """How many elements the storage has."""
    strides: tuple[int, ...]
    offset: int
    is_conj: bool
    is_neg: bool

    @classmethod
    def like(cls: type[_Self], tensor: Tensor, **fields: Any) -> _Self:
        fields |= {"room": tensor.untyped_storage().nbytes() // tensor.itemsize, "strides": tensor.stride()}
        fields |= {"offset": int(tensor.storage_offset()), "is_conj": tensor.is_conj(), "is_neg": tensor.is_neg()}
        return super().like(tensor, **fields)

    def as_view(self, base: str) -> tuple[Loaded, View]:
        """Return its whole storage, and itself as a view of the input `base`, which is to have that storage."""
        whole = self.but(shape=(self.room,), strides=(1,), offset=0, requires_grad=False)
        return whole, self.as_a(View, base=base, strides=self.strides, offset=self.offset)

    def code(self, name: str, default: torch.dtype) -> str:
        return f"saved[{name!r}]"


@dataclass(frozen=True, kw_only=True)
class Stored(Loaded):
    """Real values that are on disk until the script's file is written."""

    digest: str
    """It names the bytes of the whole storage."""
    memory: int
    """Inputs with the same digest share their storage only if this is the same too."""


@dataclass(frozen=True, kw_only=True)
class Random(TensorInput):
    low: float
    high: float

    def code(self, name: str, default: torch.dtype) -> str:
        low, high, form = self.low, self.high, f"{self.shape}{self._options(default, torch.int64)}"
        if not low < high:
            return f"torch.full({self.shape}, {syntax.literal(low)}{self._options(default, torch.int64)})"
        if not (self.dtype.is_floating_point or self.dtype.is_complex):
            return f"torch.randint({low}, {min(high + 1, 2**63 - 1)}, {form})"
        if (low, high) in ((0, 1), (-math.inf, math.inf)):
            return f"torch.{'randn' if low else 'rand'}({form})"
        return f"torch.empty({form}).uniform_({low:.3g}, {high:.3g})"


@dataclass(frozen=True, kw_only=True)
class Distinct(Random):
    """Random integers from 0 to `high`, each at most once. Writing twice to one index has no defined result."""

    def code(self, name: str, default: torch.dtype) -> str:
        numbers = f"torch.randperm({self.high + 1}{self._options(torch.int64)})[:{math.prod(self.shape)}]"
        return numbers if len(self.shape) == 1 else f"{numbers}.view{self.shape}"


@dataclass(frozen=True, kw_only=True)
class Listed(TensorInput):
    values: Any
    """As nested lists."""

    def code(self, name: str, default: torch.dtype) -> str:
        values = syntax.literal(self.values)
        if len(values) > _LONGEST_LITERAL:
            values = "\n" + textwrap.indent(textwrap.fill(values, 110, break_on_hyphens=False), "    ")
        return f"torch.tensor({values}{self._options(default, torch.int64, torch.bool)})"


@dataclass(frozen=True, kw_only=True)
class View(TensorInput):
    """A tensor whose strides matter, or which shares its memory with another."""

    base: str
    strides: tuple[int, ...]
    offset: int

    @property
    def parts(self) -> tuple[str, ...]:
        return (self.base,)

    def code(self, name: str, default: torch.dtype) -> str:
        return f"{self.base}.as_strided({self.shape}, {self.strides}, {self.offset})"


@dataclass(frozen=True, kw_only=True)
class Wrapper(TensorInput):
    """A tensor of a subclass that holds other tensors."""

    inner: dict[str, str]
    """For each of its attributes, the input that goes there."""
    template: str
    """The expression that makes it, in which `$attribute` stands for an input."""

    @property
    def parts(self) -> tuple[str, ...]:
        return tuple(self.inner.values())

    def code(self, name: str, default: torch.dtype) -> str:
        return string.Template(self.template).safe_substitute(self.inner)
