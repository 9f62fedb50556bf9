"""A copy-on-write layer over all files, kept in a folder, for where no overlay can be mounted.

A path's upper twin is the same path below that folder. A marker beside the twin hides what the real path holds. All
state is on disk, so the processes of a run share it.
"""

from __future__ import annotations

import contextlib
import errno
import os
import stat
import sys
import zlib
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

from torchglass.containment.plan import is_kernels, is_under

_os: Any = SimpleNamespace(**vars(os))
"""The functions as they are before they are redirected."""
_MARKER = ".torchglass-hides-"
_MOST_LINKS = 40


class Entry(NamedTuple):
    path: str
    """As the program sees it, absolute and without links."""
    real: str
    """Where it is, or where nothing is if it does not exist."""
    is_hidden: bool = False
    """Whether what the path holds outside the layer has been deleted."""
    is_direct: bool = False
    """Whether it is outside the layer's care, and really written."""

    @property
    def exists(self) -> bool:
        return _mode(self.real) is not None

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(_mode(self.real) or 0)


class Layer:
    def __init__(self, upper: str, direct: Sequence[str]) -> None:
        """The folders in `direct` are really written."""
        self._upper, self._direct = upper, direct
        _make_folders(upper)

    def as_seen(self, real: str) -> str:
        return (real.removeprefix(self._upper) or "/") if is_under(real, [self._upper]) else real

    def find(self, name: Any, folder: int | None = None, follow: bool = True) -> Entry:
        """Look up a name or a descriptor, from a folder's descriptor or else from the working folder."""
        path = _path_of(name) if isinstance(name, int) else os.fsdecode(name)
        if not path:
            raise _error(errno.ENOENT, path)
        if not os.path.isabs(path):
            path = os.path.join(_os.getcwd() if folder is None else _path_of(folder), path)
        pending, links = self.as_seen(path).split("/")[::-1], 0
        trail = [Entry("", self._upper)]
        while pending:
            if (part := pending.pop()) == "..":
                trail = trail[:-1] or trail
            elif part not in ("", "."):
                entry, mode = self._child(trail[-1], part)
                if entry.is_direct:
                    rest = "/".join([entry.path, *pending[::-1]])
                    if ".." not in pending:
                        return Entry(rest, rest, is_direct=True)
                if stat.S_ISLNK(mode) and (pending or follow):
                    if (links := links + 1) > _MOST_LINKS:
                        raise _error(errno.ELOOP, path)
                    pending += (target := _os.readlink(entry.real)).split("/")[::-1]
                    trail = trail[:1] if os.path.isabs(target) else trail
                elif any(pending) and not (entry.is_direct or stat.S_ISDIR(mode)):
                    raise _error(errno.ENOTDIR if mode else errno.ENOENT, path)
                else:
                    trail.append(entry)
        return trail[-1] if trail[1:] else Entry("/", self._upper)

    def _child(self, parent: Entry, name: str) -> tuple[Entry, int]:
        path, is_hidden = f"{parent.path}/{name}", parent.is_hidden
        if path in self._direct or (path != "/dev" and is_kernels(path)):
            return Entry(path, path, is_direct=True), 0
        if parent.real != parent.path:  # Only a folder that has a twin has anything in the layer.
            is_hidden = is_hidden or _mode(self._marker(path)) is not None
            if (mode := _mode(self._upper + path)) is not None or is_hidden:
                return Entry(path, self._upper + path, is_hidden), mode or 0
        return Entry(path, path), _mode(path) or 0

    def for_reading(self, entry: Entry) -> str:
        """A folder that exists on both sides is read outside the layer, so that native code finds the real files."""
        is_on_both_sides = not entry.is_hidden and entry.is_folder and _mode(entry.path) is not None
        return entry.path if is_on_both_sides else entry.real

    def for_writing(self, entry: Entry, keep_contents: bool = True) -> str:
        """Return the upper twin, after copying the entry there if it exists, and making its folder if not."""
        upper = self._upper + entry.path
        if entry.is_direct or ((mode := _mode(entry.real)) is not None and not _can_be_copied(mode)):
            return entry.real
        _make_folders(os.path.dirname(upper))
        if mode is not None and entry.real == entry.path:
            _copy(entry.real, upper, keep_contents)
        return upper

    def for_making(self, entry: Entry) -> str:
        if entry.exists and not entry.is_direct:
            raise _error(errno.EEXIST, entry.path)
        return self.for_writing(entry)

    def names_in(self, folder: Entry) -> list[str]:
        names: list[str] = _os.listdir(folder.real)
        if folder.real == folder.path:
            return names
        hidden = {name for name in names if name.startswith(_MARKER)}
        below = [] if folder.is_hidden or _mode(folder.path) is None else _os.listdir(folder.path)
        return sorted({*names, *(name for name in below if _marker_name(name) not in hidden)} - hidden)

    def remove(self, entry: Entry, is_folder: bool) -> None:
        if not entry.exists:
            raise _error(errno.ENOENT, entry.path)
        if entry.is_folder != is_folder:
            raise _error(errno.ENOTDIR if is_folder else errno.EISDIR, entry.path)
        if is_folder and self.names_in(entry):
            raise _error(errno.ENOTEMPTY, entry.path)
        self._hide(entry.path)
        if entry.real != entry.path:
            for marker in _os.listdir(entry.real) if is_folder else ():
                _os.unlink(f"{entry.real}/{marker}")
            (_os.rmdir if is_folder else _os.unlink)(entry.real)

    def rename(self, source: Entry, target: Entry) -> None:
        if not source.exists:
            raise _error(errno.ENOENT, source.path)
        if source.path == target.path:
            return
        if is_under(target.path, [source.path]):
            raise _error(errno.EINVAL, target.path)
        if target.exists and not target.is_direct and (source.is_folder or target.is_folder):
            self.remove(target, source.is_folder)
        destination = self.for_writing(self.find(target.path, follow=False), keep_contents=False)
        _os.rename(self._copy_tree(source), destination)
        for each in (source, target):
            if not each.is_direct:
                self._hide(each.path)

    def _copy_tree(self, entry: Entry) -> str:
        for name in self.names_in(entry) if entry.is_folder and not entry.is_direct else ():
            self._copy_tree(self.find(f"{entry.path}/{name}", follow=False))
        return self.for_writing(entry)

    def _hide(self, path: str) -> None:
        if _mode(path) is not None:
            _make_folders(os.path.dirname(marker := self._marker(path)))
            _os.close(_os.open(marker, os.O_CREAT | os.O_WRONLY))

    def _marker(self, path: str) -> str:
        folder, name = os.path.split(path)
        return os.path.join(self._upper + folder, _marker_name(name))


def _marker_name(name: str) -> str:
    """The name itself may be as long as a name can be."""
    return f"{_MARKER}{zlib.crc32(os.fsencode(name)):08x}-{name[:48]}"


def _path_of(descriptor: int) -> str:
    if sys.platform == "darwin":
        import fcntl

        return os.fsdecode(fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(1024)).rstrip(b"\0"))
    return str(_os.readlink(f"/proc/self/fd/{descriptor}"))


def _mode(path: str) -> int | None:
    try:
        return int(_os.lstat(path).st_mode)
    except OSError:
        return None


def _make_folders(path: str) -> None:
    """`os.makedirs` would call the functions that are redirected."""
    if _mode(path) is None:
        _make_folders(os.path.dirname(path))
        with contextlib.suppress(FileExistsError):
            _os.mkdir(path)


def _can_be_copied(mode: int) -> bool:
    return stat.S_ISREG(mode) or stat.S_ISDIR(mode) or stat.S_ISLNK(mode)


def _copy(source: str, target: str, keep_contents: bool) -> None:
    status = _os.lstat(source)
    if stat.S_ISDIR(status.st_mode):
        _make_folders(target)
    elif stat.S_ISLNK(status.st_mode):
        _os.symlink(_os.readlink(source), target)
    else:
        # Under another name first, so that no other process sees half of it.
        draft = os.path.join(os.path.dirname(target), f"{_MARKER}{os.urandom(8).hex()}")
        with open(_os.open(draft, os.O_CREAT | os.O_WRONLY, stat.S_IMODE(status.st_mode)), "wb") as copy:
            if keep_contents:
                with open(_os.open(source, os.O_RDONLY), "rb") as original:
                    while block := original.read(1 << 20):
                        copy.write(block)
        _os.utime(draft, ns=(status.st_atime_ns, status.st_mtime_ns))
        _os.rename(draft, target)


def _error(number: int, path: str) -> OSError:
    return OSError(number, os.strerror(number), path)
