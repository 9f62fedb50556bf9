"""A dictionary for code objects, which compare by value and are sometimes unhashable."""

from __future__ import annotations

import functools
import weakref
from types import CodeType
from typing import Generic, TypeVar

V = TypeVar("V")


class ByCode(Generic[V]):
    """Keyed by identity. It keeps no code alive, and so nothing that Dynamo's cache hangs on that code."""

    def __init__(self) -> None:
        self._items: dict[int, tuple[weakref.ref[CodeType], V]] = {}

    def get(self, code: CodeType) -> V | None:
        item = self._items.get(id(code))
        return None if item is None else item[1]

    def setdefault(self, code: CodeType, value: V) -> V:
        items, key = self._items, id(code)
        # No Python function: code can be freed inside a compiled function, where Dynamo would take that one up.
        return items.setdefault(key, (weakref.ref(code, functools.partial(items.pop, key)), value))[1]

    def items(self) -> list[tuple[CodeType, V]]:
        pairs = ((reference(), value) for reference, value in list(self._items.values()))
        return [(code, value) for code, value in pairs if code is not None]
