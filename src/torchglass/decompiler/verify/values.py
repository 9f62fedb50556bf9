"""The symbolic values on which the verifier runs two programs."""

from __future__ import annotations

import itertools
import struct
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias


class Mismatch(Exception):
    """The two programs are not known to agree. The message says where."""


@dataclass(slots=True, eq=False)
class Symbol:
    """An unknown object. Where both programs hold the same symbol, they hold the same object."""

    type: str | None = None
    """Its exact builtin type, where that is known."""
    maybe_unbound: bool = False


@dataclass(frozen=True, slots=True)
class Constant:
    key: Hashable
    value: Any = field(compare=False)


class Term(NamedTuple):
    """An immutable object made of others: a tuple, a slice, a cell, a negated bool, a bound method."""

    kind: str
    items: tuple[Value, ...]


_serial_numbers = itertools.count()


@dataclass(slots=True, eq=False)
class Reference:
    """A list, dict, set or function that one program has made. The heap has its state."""

    serial: int = field(default_factory=_serial_numbers.__next__)


Value: TypeAlias = Symbol | Constant | Term | Reference
Heap: TypeAlias = dict[Reference, Term | Symbol]
"""The contents of each object that has not escaped, and the symbol of each that has."""


def constant(value: Any) -> Value:
    if type(value) is tuple:
        return Term("tuple", tuple(map(constant, value)))
    if type(value) is slice:
        return Term("slice", (constant(value.start), constant(value.stop), constant(value.step)))
    return Constant(constant_key(value), value)


def constant_key(value: Any) -> Hashable:
    """Equal for constants that a program cannot tell apart: not 1 and 1.0, nor 0.0 and -0.0."""
    kind: Any = type(value)
    if kind in (float, complex):
        return kind, struct.pack("dd", value.real, value.imag)
    if kind in (tuple, frozenset):
        return kind, kind(map(constant_key, value))
    return kind, value if kind in (int, bool, str, bytes) else id(value)


NONE = constant(None)
UNBOUND = Term("unbound", ())


def resolve(value: Value, heap: Heap) -> Value:
    """`value` with the symbol of each escaped object in place of its reference."""
    if isinstance(value, Reference):
        state = heap[value]
        return state if isinstance(state, Symbol) else value
    if isinstance(value, Term) and value is not UNBOUND:
        return Term(value.kind, tuple(resolve(item, heap) for item in value.items))
    return value


def type_of(value: Value, heap: Heap) -> str | None:
    known = heap[value] if isinstance(value, Reference) else value
    if isinstance(known, Symbol):
        return known.type
    if isinstance(known, Constant):
        return type(known.value).__name__ if type(known.value) in (bool, str) else None
    return "bool" if known.kind == "not" else known.kind
