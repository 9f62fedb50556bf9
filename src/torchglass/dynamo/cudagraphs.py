"""Hears what PyTorch says about CUDA graphs at run time, and turns their replay off for a debugger."""

from __future__ import annotations

import contextlib
import logging
import sys
from collections.abc import Callable, Iterator
from typing import Any

from torchglass.dynamo import patches
from torchglass.dynamo.private import compile_context

_LOGGERS = tuple(f"torch._inductor.cudagraph_utils.__{artifact}" for artifact in ("cudagraphs", "perf_hints"))
_TREES = "torch._inductor.cudagraph_trees"
_SWITCH = "is_cudagraph_capture_sizes"
"""Where this returns False, PyTorch calls the wrapper and not the recorded graph."""


@contextlib.contextmanager
def observing_warnings(observer: Callable[[str], None]) -> Iterator[None]:
    """Give `observer` each warning that comes outside a compile. A compile's own are in its metrics."""

    def warning(log: Callable[..., None], message: object, *args: Any, stacklevel: int = 1, **kwargs: Any) -> None:
        if compile_context() is None and type(message) is str:
            observer(message)
        log(message, *args, stacklevel=stacklevel + patches.FRAMES_AROUND, **kwargs)

    with contextlib.ExitStack() as undo:
        for name in _LOGGERS:
            undo.enter_context(patches.around(logging.getLogger(name), "warning", warning))
        yield


def may_be_in_use() -> bool:
    return _TREES in sys.modules


def can_be_bypassed() -> bool:
    return hasattr(sys.modules[_TREES], _SWITCH)


def bypassed(on_bypass: Callable[[], None]) -> contextlib.AbstractContextManager[None]:
    """Have each call run its wrapper, where it would record or replay a CUDA graph."""

    def never(is_captured: Callable[..., bool], *args: object) -> bool:
        on_bypass()
        return False

    return patches.around(sys.modules[_TREES], _SWITCH, never)
