"""Interpreter settings that the decompiler needs, for as long as it works."""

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
    with _lock, contextlib.ExitStack() as undo:
        undo.callback(sys.setrecursionlimit, sys.getrecursionlimit())
        sys.setrecursionlimit(sys.getrecursionlimit() + _EXTRA_FRAMES)
        if gc.isenabled():  # Its sweeps over our growing trees would find nothing, and cost more than building those.
            undo.callback(gc.enable)
            gc.disable()
        yield
