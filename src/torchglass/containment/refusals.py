"""Shows the keeper each system call that would change a file, through a seccomp filter.

That makes up for Landlock, which names no path that it refuses, and lets a file's mode, owner and times change.
"""

from __future__ import annotations

import contextlib
import ctypes
import errno
import fcntl
import os
import struct
from collections.abc import Iterator
from typing import NamedTuple

from torchglass.containment import linux
from torchglass.containment.plan import SHARED_MEMORY, WRITING, Plan, is_kernels, is_under

_LOAD, _JUMP_IF_EQUAL, _JUMP_IF_ANY, _RETURN = 0x20, 0x15, 0x45, 0x06
_ALLOW, _NOTIFY = 0x7FFF0000, 0x7FC00000
_SET_FILTER, _NEW_LISTENER, _CONTINUE = 1, 8, 1
_RECEIVE, _SEND = 0xC0502100, 0xC0182101
_NOTIFICATION = struct.Struct("=QIIiIQ6Q")
_WORKING_FOLDER = -100
_PAGE = 4096


class _Call(NamedTuple):
    numbers: tuple[int, int | None]
    """On x86-64 and on 64-bit Arm."""
    paths: tuple[tuple[int | None, int | None], ...]
    """For each path that it changes, the positions of its descriptor and of its name among the arguments."""
    if_it_exists: bool | None = True
    """Whether it changes only a path that exists, or only one that does not. None for either."""
    follows_links: bool = True
    flags: int | None = None
    """The position of the flags that say whether it opens for writing."""


_NAME, _DESCRIPTOR, _BOTH = ((None, 0),), ((0, None),), ((0, 1),)
_CALLS = {
    "open": _Call((2, None), _NAME, None, flags=1),
    "openat": _Call((257, 56), _BOTH, None, flags=2),
    "creat": _Call((85, None), _NAME, None),
    "truncate": _Call((76, 45), _NAME),
    "mkdir": _Call((83, None), _NAME, False, False),
    "mkdirat": _Call((258, 34), _BOTH, False, False),
    "mknodat": _Call((259, 33), _BOTH, False, False),
    "symlink": _Call((88, None), ((None, 1),), False, False),
    "symlinkat": _Call((266, 36), ((1, 2),), False, False),
    "link": _Call((86, None), ((None, 1), (None, 0)), None, False),
    "linkat": _Call((265, 37), ((2, 3), (0, 1)), None, False),
    "rmdir": _Call((84, None), _NAME, True, False),
    "unlink": _Call((87, None), _NAME, True, False),
    "unlinkat": _Call((263, 35), _BOTH, True, False),
    "rename": _Call((82, None), ((None, 1), (None, 0)), None, False),
    "renameat": _Call((264, 38), ((2, 3), (0, 1)), None, False),
    "renameat2": _Call((316, 276), ((2, 3), (0, 1)), None, False),
    "chmod": _Call((90, None), _NAME),
    "fchmod": _Call((91, 52), _DESCRIPTOR),
    "fchmodat": _Call((268, 53), _BOTH),
    "fchmodat2": _Call((452, 452), _BOTH),
    "chown": _Call((92, None), _NAME),
    "lchown": _Call((94, None), _NAME, True, False),
    "fchown": _Call((93, 55), _DESCRIPTOR),
    "fchownat": _Call((260, 54), _BOTH),
    "utime": _Call((132, None), _NAME),
    "utimes": _Call((235, None), _NAME),
    "utimensat": _Call((280, 88), _BOTH),
    "setxattr": _Call((188, 5), _NAME),
    "lsetxattr": _Call((189, 6), _NAME, True, False),
    "fsetxattr": _Call((190, 7), _DESCRIPTOR),
    "removexattr": _Call((197, 14), _NAME),
    "lremovexattr": _Call((198, 15), _NAME, True, False),
    "fremovexattr": _Call((199, 16), _DESCRIPTOR),
}
_MACHINES = {"x86_64": (0, 317, 0xC000003E), "aarch64": (1, 277, 0xC00000B7)}
"""Each one's place in `numbers`, its number for `seccomp`, and the kernel's name for it."""


def install_filter() -> int:
    """Make those calls wait for an answer, in this process and its children. Returns the descriptor to answer on."""
    if (machine := os.uname().machine) not in _MACHINES:
        raise OSError(f"the system calls of {machine} are not known")
    _, seccomp, architecture = _MACHINES[machine]
    notify, allow = (_RETURN, 0, 0, _NOTIFY), (_RETURN, 0, 0, _ALLOW)
    program = [(_LOAD, 0, 0, 4), (_JUMP_IF_EQUAL, 1, 0, architecture), allow, (_LOAD, 0, 0, 0)]
    for number, call in _calls_by_number().items():
        body = [notify]
        if call.flags is not None:
            body = [(_LOAD, 0, 0, 16 + 8 * call.flags), (_JUMP_IF_ANY, 0, 1, WRITING), notify, allow]
        program += [(_JUMP_IF_EQUAL, 0, len(body), number), *body]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in (*program, allow)))
    header = struct.pack("HP", len(program) + 1, ctypes.addressof(code))
    return linux.call("syscall", seccomp, _SET_FILTER, _NEW_LISTENER, header)


def _calls_by_number() -> dict[int, _Call]:
    column, *_ = _MACHINES[os.uname().machine]
    return {number: call for call in _CALLS.values() if (number := call.numbers[column]) is not None}


class Supervisor:
    """Answers the calls that the filter holds back."""

    def __init__(self, plan: Plan, listener: int) -> None:
        self.refused: dict[str, None] = {}
        self.in_shared_memory: set[str] = set()
        """What the run has made there. Native code needs that folder, so it is not refused, but cleared afterwards."""
        self._plan, self._listener, self._calls = plan, listener, _calls_by_number()

    def answer(self) -> None:
        notification = bytearray(_NOTIFICATION.size)
        with contextlib.suppress(FileNotFoundError, InterruptedError):  # The caller was killed meanwhile.
            fcntl.ioctl(self._listener, _RECEIVE, notification)
            identifier, pid, _, number, _, _, *arguments = _NOTIFICATION.unpack(notification)
            error = self._error_for(pid, self._calls[number], arguments)
            fcntl.ioctl(self._listener, _SEND, struct.pack("=QqiI", identifier, 0, -error, 0 if error else _CONTINUE))

    def _error_for(self, pid: int, call: _Call, arguments: list[int]) -> int:
        try:
            paths = list(_paths(pid, call, arguments))
        except OSError:  # The process hides its memory. Landlock still judges what it opens.
            return errno.EACCES if call.flags is None else 0
        for given in paths:
            if not os.path.isabs(given) or is_kernels(given) or is_under(given, self._plan.aliases):
                continue
            folder, name = os.path.split(given)
            path = os.path.realpath(given) if call.follows_links else os.path.join(os.path.realpath(folder), name)
            if not self._is_allowed(path) and call.if_it_exists in (None, os.path.lexists(path)):
                self.refused[path] = None
                return errno.EACCES
        return 0

    def _is_allowed(self, path: str) -> bool:
        if is_kernels(path) or is_under(path, self._plan.writable) or is_under(path, self.in_shared_memory):
            return True
        if os.path.dirname(path) == SHARED_MEMORY and not os.path.lexists(path):
            self.in_shared_memory.add(path)
            return True
        return False


def _paths(pid: int, call: _Call, arguments: list[int]) -> Iterator[str]:
    for descriptor_at, name_at in call.paths:
        name = _text_at(pid, arguments[name_at]) if name_at is not None and arguments[name_at] else ""
        descriptor = _WORKING_FOLDER if descriptor_at is None else ctypes.c_int(arguments[descriptor_at]).value
        start = f"/proc/{pid}/cwd" if descriptor == _WORKING_FOLDER else f"/proc/{pid}/fd/{descriptor}"
        if not os.path.isabs(name):
            name = os.path.join(os.readlink(start), name)
        yield name.rstrip("/") or "/"


def _text_at(pid: int, address: int) -> str:
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        return os.fsdecode(os.pread(memory.fileno(), _PAGE, address).partition(b"\0")[0])
