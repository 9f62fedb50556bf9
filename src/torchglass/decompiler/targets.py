"""Finds the code object behind whatever the user hands over."""

from __future__ import annotations

import functools
import types
from types import CodeType
from typing import Any

from .errors import DecompilationError

_DEEPEST_WRAPPING = 100


def find_code(target: object) -> CodeType:
    current: Any = target
    for _ in range(_DEEPEST_WRAPPING):
        if isinstance(current, CodeType):
            return current
        current = _unwrap(current)
        if current is None:
            break
    name = getattr(target, "__qualname__", None)
    what = f"{name!r}" if isinstance(name, str) else f"this {type(target).__name__} object"
    raise DecompilationError(f"{what} has no Python bytecode; pass a Python function, a method or a code object")


def _unwrap(target: Any) -> object:
    """The next thing inside `target`, or None."""
    if isinstance(target, types.MethodType | staticmethod | classmethod):
        return target.__func__
    if isinstance(target, functools.partial | functools.partialmethod):
        return target.func
    if isinstance(target, property):
        return target.fget
    if isinstance(target, type):
        return None
    if isinstance(target, types.FunctionType):
        return vars(target).get("__wrapped__", target.__code__)
    # `_orig_mod` is the module inside what `torch.compile` makes of one.
    for attribute in ("__wrapped__", "_orig_mod", "forward"):
        if callable(inner := getattr(target, attribute, None)):
            return inner
    call = getattr(type(target), "__call__", None)  # noqa: B004 (the function is wanted, not a test)
    return call if isinstance(call, types.FunctionType) else None
