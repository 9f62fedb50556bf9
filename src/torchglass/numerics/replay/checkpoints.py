"""Matches each call that an activation checkpoint makes again with the call that it repeats.

A checkpoint frees the inputs of its calls, and computes them again in the backward. That is where `nan` gets them back.
"""

from __future__ import annotations

import inspect
import weakref
from collections.abc import Iterator
from typing import Any, Generic, TypeVar

import torch

_T = TypeVar("_T")


def _pack_hook() -> Any:
    """Return the innermost hook for saved tensors, if it is that of `checkpoint(use_reentrant=False)`."""
    autograd: Any = torch._C._autograd
    hooks = autograd._top_saved_tensors_default_hooks(True)
    return hooks[0] if hooks and getattr(hooks[0], "__module__", None) == "torch.utils.checkpoint" else None


def _closure(hook: Any) -> dict[str, Any]:
    function = inspect.unwrap(hook)
    return dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))


class CheckpointedCalls(Generic[_T]):
    """The calls of one graph, for each checkpoint that is alive. It holds neither the calls nor the checkpoints."""

    def __init__(self) -> None:
        self._calls: weakref.WeakKeyDictionary[object, list[weakref.ref[_T]]] = weakref.WeakKeyDictionary()
        self._repeats: weakref.WeakKeyDictionary[object, Iterator[weakref.ref[_T]]] = weakref.WeakKeyDictionary()

    def add(self, call: _T) -> bool:
        """Note a call that is being made. Returns whether it is inside a checkpoint."""
        if (hook := _pack_hook()) is None:
            return False
        if frame := _closure(hook).get("frame"):
            self._calls.setdefault(frame.cell_contents, []).append(weakref.ref(call))
        return True

    def repeated(self) -> _T | None:
        """Return the earlier call that the one being made repeats, if its backward is still to come."""
        if (hook := _pack_hook()) is None or (frame := _closure(hook).get("target_frame_ref")) is None:
            return None
        calls = self._repeats.setdefault(hook, iter(self._calls.get(frame.cell_contents(), ())))
        reference = next(calls, None)
        return reference() if reference else None
