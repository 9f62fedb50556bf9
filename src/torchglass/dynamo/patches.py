"""Wraps a private function of PyTorch's for a while. One that this release lacks is left alone."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType
from typing import Any

from torchglass.dynamo.private import find

_set_eval_frame = find("_C:_dynamo.eval_frame.set_eval_frame") or (lambda callback: None)
skip_code = find("_dynamo.eval_frame:skip_code") or (lambda code: None)

FRAMES_AROUND = 2
"""How many frames `around` puts between a caller and the function."""

COMPILE_LOCK = find("_dynamo.convert_frame:compile_lock", "_dynamo.eval_frame:compile_lock") or contextlib.nullcontext()


def add_bytecode_hook(hook: Callable[[CodeType, CodeType], CodeType | None]) -> Callable[[], None]:
    """Register a hook with Dynamo, and return what removes it."""
    with COMPILE_LOCK:  # Another thread may be calling the hooks.
        handle = find("_dynamo.convert_frame:register_bytecode_hook")(hook)

    def remove() -> None:
        with COMPILE_LOCK:
            handle.remove()

    return remove


@contextlib.contextmanager
def around(owner: object, name: str, advice: Callable[..., Any]) -> Iterator[None]:
    """Turn each call of `owner.name` into `advice(function, *args, **kwargs)`."""
    function = None if owner is None else getattr(owner, name, None)
    if function is None:
        yield
        return
    inherited, active = name not in vars(owner), True

    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return advice(function, *args, **kwargs) if active else function(*args, **kwargs)

    skip_code(wrapper.__code__)
    setattr(owner, name, functools.wraps(function)(wrapper))
    try:
        yield
    finally:
        active = False  # If something has wrapped it since, it has to stay, and only passes calls on.
        if getattr(owner, name) is wrapper:
            delattr(owner, name) if inherited else setattr(owner, name, function)


@contextlib.contextmanager
def observed(function: object, observer: Callable[..., None]) -> Iterator[None]:
    """Pass the arguments of each call to `observer` first, with Dynamo off.

    This exchanges the function's code, so it reaches callers that imported the function earlier.
    """
    if not isinstance(function, FunctionType) or function.__closure__:
        yield
        return
    code, keywords = function.__code__, function.__kwdefaults__
    original = FunctionType(code, function.__globals__, function.__name__, function.__defaults__)
    original.__kwdefaults__ = keywords
    observers = [observer]
    ours = function.__kwdefaults__ = {**(keywords or {}), "_torchglass": (_notify, observers, original)}
    function.__code__ = _relay.__code__
    try:
        yield
    finally:
        observers.clear()
        if function.__kwdefaults__ is ours:  # As in `around`.
            function.__code__, function.__kwdefaults__ = code, keywords


def unseen(action: Callable[..., None], *args: Any) -> None:
    """Call `action` with Dynamo off, from code that may be running inside a compiled function."""
    _notify([action], args, {})


def _relay(*args: Any, _torchglass: Any, **kwargs: Any) -> Any:
    notify, observers, original = _torchglass  # This runs with PyTorch's globals.
    notify(observers, args, kwargs)
    return original(*args, **kwargs)


def _notify(observers: list[Callable[..., None]], args: Any, kwargs: Any) -> None:
    callback = _set_eval_frame(None)
    try:
        for observer in observers:
            observer(*args, **kwargs)
    finally:
        _set_eval_frame(callback)


skip_code(_relay.__code__)
skip_code(_notify.__code__)
skip_code(unseen.__code__)
