"""File locks that the operating system drops when their holder dies, so that none is ever stale."""

from __future__ import annotations

import contextlib
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path

if sys.platform == "win32":
    import msvcrt

    _FAR_BYTE = 2**31 - 2  # Locks on Windows keep readers out, so lock a byte that nobody reads.

    def _set_lock(descriptor: int, held: bool) -> None:
        os.lseek(descriptor, _FAR_BYTE, os.SEEK_SET)
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK if held else msvcrt.LK_UNLCK, 1)

else:
    import fcntl

    def _set_lock(descriptor: int, held: bool) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB if held else fcntl.LOCK_UN)


def acquire(file: Path) -> int | None:
    """Open a file for appending and lock it. None if somebody holds it, in this process or another."""
    descriptor = os.open(file, os.O_RDWR | os.O_CREAT | os.O_APPEND | getattr(os, "O_BINARY", 0), 0o666)
    try:
        _set_lock(descriptor, True)
    except (BlockingIOError, PermissionError):
        os.close(descriptor)
        return None
    except OSError:
        pass  # Some cluster file systems have no locks. Ranks still keep apart there, by their folders.
    return descriptor


def release(descriptor: int) -> None:
    # Closing is not enough: forked children share the lock.
    with contextlib.suppress(OSError):
        _set_lock(descriptor, False)
    os.close(descriptor)


@contextlib.contextmanager
def exclusive(file: Path, patience: float = 60) -> Iterator[None]:
    """Wait for a lock that is only ever held briefly."""
    deadline = time.monotonic() + patience
    while (descriptor := acquire(file)) is None:
        if time.monotonic() > deadline:
            raise TimeoutError(f"another process has held {file} for {patience:.0f} seconds")
        time.sleep(0.01)
    try:
        yield
    finally:
        release(descriptor)
