"""Gives this process a view of all files in which each file system lies under an overlay that takes the writes.

The view is put together in a mount namespace of its own, and then becomes the root. Whatever cannot be overlaid is
read-only in it.
"""

from __future__ import annotations

import contextlib
import itertools
import os
import re
import tempfile
from collections.abc import Sequence
from typing import NamedTuple

from torchglass.containment import linux
from torchglass.containment.plan import Plan, is_kernels, is_under

_NEW_MOUNTS, _NEW_USERS = 0x20000, 0x10000000
_READ_ONLY, _REMOUNT, _BIND, _MOVE, _RECURSIVE, _UNBINDABLE, _PRIVATE = 1, 32, 4096, 8192, 16384, 1 << 17, 1 << 18
_LOCKED_FLAGS = {"nosuid": 2, "nodev": 4, "noexec": 8}
"""A remount in a user namespace must repeat these."""
_OF_SOCKETS = re.compile(r"/run(/user/\d+)?")
"""A socket cannot be reached through an overlay, but it can on a mount that is read-only."""


class _Mount(NamedTuple):
    options: list[str]
    kind: str


def enter(plan: Plan, command: Sequence[str]) -> None:
    """Raises `OSError` if the kernel refuses, or if the working folder would not behave as it does outside."""
    folder, mounts = os.getcwd(), _mounts()
    was_writable, owner = os.access(folder, os.W_OK), os.stat(folder)
    if any(mount.kind == "autofs" and not is_kernels(path) for path, mount in mounts.items()):
        raise OSError("automounted folders would not work inside it")
    is_privileged = _unshare()
    # A user namespace knows one owner and one group, and an overlay cannot copy a file that has another.
    if not is_privileged and was_writable and owner.st_gid != os.getegid() and not owner.st_mode & 0o1000:
        raise OSError("the working folder belongs to another group")
    view = _View(plan, mounts, None if is_privileged else _likely_folders(command))
    for path in sorted(mounts):
        view.add(path)
    for path in (plan.scratch, *plan.caches):
        view.bind(path, path)
    for alias, path in plan.aliases.items():
        view.bind(path, alias)
    view.become_root()
    os.chdir(folder)
    if was_writable and not os.access(folder, os.W_OK):
        raise OSError("the working folder cannot be overlaid")


def _unshare() -> bool:
    """Leave the mount namespace, and return whether that could be done without a user namespace."""
    user, group = os.geteuid(), os.getegid()
    with contextlib.suppress(PermissionError):
        linux.call("unshare", _NEW_MOUNTS)
        return True
    linux.call("unshare", _NEW_USERS | _NEW_MOUNTS)
    for name, text in (("setgroups", "deny"), ("uid_map", f"{user} {user} 1"), ("gid_map", f"{group} {group} 1")):
        with open(f"/proc/self/{name}", "w") as file:
            file.write(text)
    return False


def _likely_folders(command: Sequence[str]) -> list[str]:
    """List the writable folders that are named in the command or the environment, or that lead to what is."""
    words = (*(word.rpartition("=")[2] for word in command), *filter(os.path.isabs, os.environ.values()))
    found = []
    for path in map(os.path.realpath, (".", os.path.expanduser("~"), "/var/tmp", *words)):
        while not os.path.isdir(path):
            path = os.path.dirname(path)
        found += [path] if os.access(path, os.W_OK) else []
    return found


def _mounts() -> dict[str, _Mount]:
    with open("/proc/self/mountinfo", "rb") as file:
        rows = [line.split() for line in file]
    return {
        os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), row[4])): _Mount(
            row[5].decode().split(","), row[row.index(b"-") + 1].decode()
        )
        for row in rows
    }


class _View:
    def __init__(self, plan: Plan, mounts: dict[str, _Mount], likely: list[str] | None) -> None:
        """`likely` has the folders that the run may write to. It is None outside a user namespace."""
        self._mounts, self._on_disk = mounts, plan.layer
        self._option = "redirect_dir=on" if likely is None else "userxattr"
        self._likely = likely or []
        _mount(None, "/", _RECURSIVE | _PRIVATE)
        os.mkdir(stage := f"{plan.layer}/stage")
        _mount("tmpfs", stage, kind="tmpfs")
        _mount(None, stage, _UNBINDABLE)  # Or binding a folder above it would copy the view into itself.
        self._root, self._in_memory = f"{stage}/root", f"{stage}/memory"
        os.mkdir(self._root)
        os.mkdir(self._in_memory)
        _mount("tmpfs", self._in_memory, kind="tmpfs")

    def add(self, path: str) -> None:
        """Add a mount of the real tree. Those above it must have been added."""
        mount = self._mounts[path]
        if is_kernels(path):
            if os.path.dirname(path) == "/":
                self.bind(path, path)
            return
        if not os.path.exists(path):  # Another mount hides it, or it is not ours to see.
            return
        takes_writes = "rw" in mount.options and os.path.isdir(path) and not _OF_SOCKETS.fullmatch(path)
        if takes_writes and self._overlay(path, mount):
            return
        self.bind(path, path)
        locked = sum(_LOCKED_FLAGS.get(option, 0) for option in mount.options)
        try:
            _mount(None, self._root + path, _REMOUNT | _BIND | _READ_ONLY | locked)
        except PermissionError:
            if "rw" in mount.options:
                raise
        if takes_writes:
            self._overlay_parts(path, mount)

    def bind(self, source: str, path: str) -> None:
        _mount(source, self._root + path, _BIND | _RECURSIVE)

    def become_root(self) -> None:
        os.chdir(self._root)
        _mount(".", "/", _MOVE)
        os.chroot(".")

    def _overlay_parts(self, folder: str, mount: _Mount) -> None:
        """In a user namespace, a folder with a mount below it cannot be overlaid. The folders beside that mount can."""
        if not any(path != folder and is_under(path, [folder]) for path in self._mounts):
            return
        with contextlib.suppress(PermissionError), os.scandir(folder) as entries:
            for entry in entries:
                is_part = entry.path not in self._mounts and entry.is_dir(follow_symlinks=False)
                if is_part and not self._overlay(entry.path, mount):
                    self._overlay_parts(entry.path, mount)

    def _overlay(self, folder: str, mount: _Mount) -> bool:
        """Overlay a folder if that can be done. The writes go to memory if the folder is there, or the disk refuses."""
        places = [self._in_memory] if mount.kind == "tmpfs" else [self._on_disk, self._in_memory]
        # Without `volatile`, the end of the run waits for all that it wrote to reach the disk.
        for place, further in itertools.product(places, (",volatile", "")):
            with contextlib.suppress(OSError), contextlib.ExitStack() as opened:
                # Descriptors stand for the paths, which may have the commas and colons that separate options.
                paths = (folder, self._upper(folder, place), tempfile.mkdtemp(dir=place))
                lower, upper, work = descriptors = [os.open(path, os.O_PATH) for path in paths]
                for descriptor in descriptors:
                    opened.callback(os.close, descriptor)
                layers = f"lowerdir=/proc/self/fd/{lower},upperdir=/proc/self/fd/{upper},workdir=/proc/self/fd/{work}"
                _mount("overlay", self._root + folder, kind="overlay", options=f"{layers},{self._option}{further}")
                return True
        return False

    def _upper(self, folder: str, place: str) -> str:
        """Make an upper layer. It has the way to the user's own folders, which may lead through other owners'."""
        upper, real = tempfile.mkdtemp(dir=place), os.stat(folder)
        for likely in self._likely:
            if is_under(likely, [folder]):
                os.makedirs(os.path.join(upper, os.path.relpath(likely, folder)), exist_ok=True)
        os.chmod(upper, real.st_mode | 0o700)
        return upper


def _mount(source: str | None, target: str, flags: int = 0, kind: str | None = None, options: str = "") -> None:
    linux.call("mount", source, target, kind, flags, options or None)
