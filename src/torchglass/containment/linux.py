"""Calls the functions of Linux that Python does not offer, and reads the tree of processes."""

from __future__ import annotations

import contextlib
import ctypes
import os
from collections.abc import Iterator

PR_SET_PDEATHSIG, PR_SET_CHILD_SUBREAPER, PR_SET_NO_NEW_PRIVS = 1, 36, 38


def call(function: str, *arguments: int | str | bytes | ctypes.Array[ctypes.c_char] | None) -> int:
    """Call a function of the C library, and raise its error."""
    encoded = (os.fsencode(each) if isinstance(each, str) else each for each in arguments)
    widened = (ctypes.c_long(each) if isinstance(each, int) else each for each in encoded)
    result: int = getattr(ctypes.CDLL(None, use_errno=True), function)(*widened)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def set_for_process(option: int, value: int) -> None:
    call("prctl", option, value, 0, 0, 0)


def living_processes() -> Iterator[tuple[int, int]]:
    """Yield the id of each process that has not ended, with its parent's."""
    for pid in map(int, filter(str.isdecimal, os.listdir("/proc"))):
        with contextlib.suppress(OSError):
            state, parent = _status(pid)
            # A process whose first thread has ended looks like a zombie.
            if state != b"Z" or len(os.listdir(f"/proc/{pid}/task")) > 1:
                yield pid, parent


def descendants() -> list[int]:
    parents, found = dict(living_processes()), [os.getpid()]
    for ancestor in found:
        found += [pid for pid, parent in parents.items() if parent == ancestor]
    return found[1:]


def ancestors() -> Iterator[int]:
    pid = os.getppid()
    with contextlib.suppress(OSError):
        while pid:
            yield pid
            _, pid = _status(pid)


def _status(pid: int) -> tuple[bytes, int]:
    with open(f"/proc/{pid}/stat", "rb") as file:
        state, parent, *_ = file.read().rpartition(b")")[2].split()
    return state, int(parent)
