"""Describes the ways in which a script makes an input."""

from __future__ import annotations

import dataclasses
import string
import textwrap
from dataclasses import dataclass
from typing import Any, TypeVar

import torch

from torchglass.numerics import scripts

_Self = TypeVar("_Self", bound="Input")
_LONGEST_LITERAL = 80


@dataclass(frozen=True, kw_only=True)
class Input:
    requires_grad: bool = False
    needs: frozenset[str] = frozenset()
    """The keys of the definitions that it uses."""

    def but(self: _Self, **changes: Any) -> _Self:
        return dataclasses.replace(self, **changes)

    @property
    def parts(self) -> tuple[str, ...]:
        """The other inputs that it is made from."""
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

    def as_a(self, kind: type[_Self], **fields: Any) -> _Self:
        """Return a tensor like this one that is made in another way."""
        shared = {each.name: getattr(self, each.name) for each in dataclasses.fields(TensorInput)}
        del shared["needs"]
        return kind(**shared, **fields)

    def _options(self, *implied: torch.dtype) -> str:
        dtype = "" if self.dtype in implied else f", dtype={self.dtype}"
        return dtype + ("" if self.device == "cpu" else f', device="{self.device}"')


@dataclass(frozen=True, kw_only=True)
class Stored(TensorInput):
    """Real values, which the script loads from a file."""

    digest: str
    """It names the bytes of the whole storage."""
    memory: int
    """Inputs with the same digest share their storage only if this is the same too."""
    room: int
    """How many elements the storage has."""
    strides: tuple[int, ...]
    offset: int
    is_conj: bool = False
    is_neg: bool = False

    def code(self, name: str, default: torch.dtype) -> str:
        return f"saved[{name!r}]"


@dataclass(frozen=True, kw_only=True)
class Random(TensorInput):
    low: float
    high: float

    def code(self, name: str, default: torch.dtype) -> str:
        return scripts.random_tensor(self.shape, self.dtype, self.low, self.high, self._options(default, torch.int64))


@dataclass(frozen=True, kw_only=True)
class Listed(TensorInput):
    values: Any
    """As nested lists."""

    def code(self, name: str, default: torch.dtype) -> str:
        values = scripts.literal(self.values)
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


def dense_strides(shape: tuple[int, ...], like: tuple[int, ...]) -> tuple[int, ...]:
    """Return strides that leave no gaps, with the dimensions in the same order as `like` has them."""
    strides, step = [0] * len(shape), 1
    for axis in sorted(range(len(shape)), key=lambda axis: (like[axis], -axis)):
        strides[axis], step = step, step * shape[axis]
    return tuple(strides)
