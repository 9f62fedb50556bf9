"""File locks that the operating system drops when their holder dies, so that none is ever stale."""

from __future__ import annotations

import contextlib
import errno
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path

_LONGEST_TURN = 20
"""Seconds. After that, whoever has the turn is taken to have been killed."""

if sys.platform == "win32":
    import msvcrt

    _FAR_BYTE = 2**31 - 2  # Locks on Windows keep readers out, so lock a byte that nobody reads.

    def _set_lock(descriptor: int, held: bool) -> None:
        os.lseek(descriptor, _FAR_BYTE, os.SEEK_SET)
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK if held else msvcrt.LK_UNLCK, 1)

    def _out_of_the_way(descriptor: int) -> int:
        return descriptor

    def _appends(descriptor: int) -> bool:
        return True

else:
    import fcntl

    def _set_lock(descriptor: int, held: bool) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB if held else fcntl.LOCK_UN)

    def _out_of_the_way(descriptor: int) -> int:
        """Move to a high number, so that the program's files get their usual ones, standard streams included."""
        for lowest in (512, 3):
            with contextlib.suppress(OSError):
                moved = fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, lowest)
                os.close(descriptor)
                return moved
        return descriptor

    def _appends(descriptor: int) -> bool:
        """Tell our descriptor from one through which the program reads the same file."""
        return bool(fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_APPEND)


class LockedFile:
    """A file that is open for appending, and locked.

    The program may close our descriptor, as a server does with all that it inherited, and open a file of its own
    under the same number. So the number is checked before each use, and the file is opened again if it was lost.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._descriptor = _open(path, os.O_CREAT)
        self._status = os.fstat(self._descriptor)
        locked = _try_to_lock(self._descriptor)
        self._is_locked, self.has_locks = locked is not False, locked is not None
        """On a file system that has none, every attempt to lock succeeds."""
        self._first_line = b""
        """It names the run and the process, and so tells our record from one that has replaced it."""

    @classmethod
    def acquire(cls, path: Path) -> LockedFile | None:
        """Return None if somebody holds the lock, in this process or another."""
        file = cls(path)
        if file._is_locked:
            return file
        file.release()
        return None

    def append(self, data: bytes) -> int:
        """Return the number of bytes that were written."""
        done = os.write(self._usable_descriptor(), data)
        if not self._first_line and os.fstat(self._descriptor).st_size == done:
            self._first_line = data[:done]
        return done

    def clear(self) -> None:
        os.ftruncate(self._usable_descriptor(), 0)

    def drop_last_byte(self) -> None:
        descriptor = self._usable_descriptor()
        os.ftruncate(descriptor, os.fstat(descriptor).st_size - 1)

    def release(self) -> None:
        if self._is_open():
            with contextlib.suppress(OSError):
                _set_lock(self._descriptor, False)  # Closing is not enough: forked children share the lock.
            os.close(self._descriptor)

    def _is_open(self) -> bool:
        try:
            return os.path.samestat(os.fstat(self._descriptor), self._status) and _appends(self._descriptor)
        except OSError as error:
            if error.errno != errno.EBADF:
                raise
            return False

    def _usable_descriptor(self) -> int:
        if not self._is_open():
            self._reopen()
        # After a loss, a forked child may hold the earlier lock for a while.
        self._is_locked = self._is_locked or _try_to_lock(self._descriptor) is not False
        return self._descriptor

    def _reopen(self) -> None:
        descriptor = _open(self.path)
        if os.read(descriptor, len(self._first_line)) != self._first_line:
            os.close(descriptor)
            raise FileExistsError(f"the program closed {self.path}, and another run has replaced it since")
        self._descriptor, self._status, self._is_locked = descriptor, os.fstat(descriptor), False


def _open(path: Path, flags: int = 0) -> int:
    return _out_of_the_way(os.open(path, flags | os.O_RDWR | os.O_APPEND | getattr(os, "O_BINARY", 0), 0o666))


def _try_to_lock(descriptor: int) -> bool | None:
    """Return None where there are no locks, as on some cluster file systems."""
    try:
        _set_lock(descriptor, True)
    except (BlockingIOError, PermissionError):
        return False
    except OSError:
        return None
    return True


@contextlib.contextmanager
def exclusive(file: Path, patience: float = 60) -> Iterator[None]:
    """Wait for a lock that is only ever held briefly."""
    deadline = time.monotonic() + patience
    while (lock := LockedFile.acquire(file)) is None:
        if time.monotonic() > deadline:
            raise TimeoutError(f"another process has held {file} for {patience:.0f} seconds")
        time.sleep(0.01)
    try:
        with _across_machines(file.with_suffix(".turn")):
            yield
    finally:
        lock.release()


@contextlib.contextmanager
def _across_machines(marker: Path) -> Iterator[None]:
    """A lock may hold on one machine only, but making a folder is atomic on any file system."""
    holder, since = None, time.monotonic()
    while True:
        with contextlib.suppress(FileExistsError):
            marker.mkdir()
            break
        with contextlib.suppress(FileNotFoundError):
            if (made := marker.stat().st_mtime_ns) != holder:
                holder, since = made, time.monotonic()
            elif time.monotonic() - since > _LONGEST_TURN:
                marker.rmdir()
        time.sleep(0.01)
    try:
        yield
    finally:
        with contextlib.suppress(FileNotFoundError):
            marker.rmdir()
