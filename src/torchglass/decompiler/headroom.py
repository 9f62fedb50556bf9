"""Interpreter settings that large code needs, for as long as it is being decompiled."""

from __future__ import annotations

import contextlib
import gc
import sys
import threading
from collections.abc import Iterator
from types import CodeType

from .names import nested_code

_EXTRA_FRAMES = 10_000
"""Room for the recursion that a long `elif` chain or a long sum needs."""
_LARGE = 32_000
"""Bytes of bytecode. Past this, the cycle collector's sweeps over our growing trees cost more than building them."""
_lock = threading.RLock()


@contextlib.contextmanager
def headroom(code: CodeType) -> Iterator[None]:
    with _lock, contextlib.ExitStack() as undo:
        undo.callback(sys.setrecursionlimit, sys.getrecursionlimit())
        sys.setrecursionlimit(sys.getrecursionlimit() + _EXTRA_FRAMES)
        if gc.isenabled() and sum(len(part.co_code) for part in nested_code(code)) > _LARGE:
            undo.callback(gc.enable)
            gc.disable()
        yield
