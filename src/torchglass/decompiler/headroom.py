"""Interpreter settings that work on large syntax trees needs, for as long as it lasts."""

from __future__ import annotations

import contextlib
import gc
import sys
import threading
from collections.abc import Iterator

_EXTRA_FRAMES = 10_000
"""Room for the recursion that a long `elif` chain or a long sum needs."""
_lock = threading.RLock()


@contextlib.contextmanager
def headroom() -> Iterator[None]:
    """The cycle collector pauses: its sweeps over a growing tree find nothing, and cost more than building it."""
    with _lock, contextlib.ExitStack() as undo:
        undo.callback(sys.setrecursionlimit, sys.getrecursionlimit())
        sys.setrecursionlimit(sys.getrecursionlimit() + _EXTRA_FRAMES)
        if gc.isenabled():
            undo.callback(gc.enable)
            gc.disable()
        yield
