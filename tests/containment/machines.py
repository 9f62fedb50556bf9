"""`machines.py KIND COMMAND...` runs a command with the rights that another kind of machine gives."""

import ctypes
import errno
import os
import struct
import sys

KINDS = ("privileged", "unprivileged", "container")
"""Those on which writes can be contained. On an "old container" they cannot."""
_MOUNTING = {"x86_64": (165, 272), "aarch64": (40, 97)}[os.uname().machine]
_LANDLOCK = (444,)
_DROP_CAPABILITY, _ADMINISTER = 24, 21


def prefix(kind):
    return [sys.executable, __file__, kind]


def _refuse(numbers, error):
    program = [(0x20, 0, 0, 0)]
    for number in numbers:
        program += [(0x15, 0, 1, number), (0x06, 0, 0, 0x50000 | error)]
    program.append((0x06, 0, 0, 0x7FFF0000))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in program))
    assert _prctl(38, 1) == 0
    assert _prctl(22, 2, struct.pack("HP", len(program), ctypes.addressof(code))) == 0


def _prctl(option, value, pointer=None):
    return ctypes.CDLL(None).prctl(option, ctypes.c_long(value), pointer, None, None)


if __name__ == "__main__":
    kind, *command = sys.argv[1:]
    if kind != "privileged":
        _prctl(_DROP_CAPABILITY, _ADMINISTER)  # A user who is not root does not have it anyway.
    if kind.endswith("container"):
        _refuse(_MOUNTING, errno.EPERM)
    if kind == "old container":
        _refuse(_LANDLOCK, errno.ENOSYS)
    os.execvp(command[0], command)
