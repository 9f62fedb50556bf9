"""Has the kernel refuse every write of this process and its children, except in the folders of the plan."""

from __future__ import annotations

import os
import struct

from torchglass.containment import linux
from torchglass.containment.plan import SHARED_MEMORY, Plan

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION = _PATH_BENEATH = 1
_WRITE_FILE, _REMOVE_AND_MAKE, _REFER, _TRUNCATE = 1 << 1, 0x1FF0, 1 << 13, 1 << 14


def enter(plan: Plan) -> None:
    """Raises `OSError` where the kernel has no Landlock."""
    version = linux.call("syscall", _CREATE_RULESET, None, 0, _ASK_VERSION)
    contents = _WRITE_FILE | (_TRUNCATE if version >= 3 else 0)
    everything = contents | _REMOVE_AND_MAKE | (_REFER if version >= 2 else 0)
    ruleset = linux.call("syscall", _CREATE_RULESET, struct.pack("Q", everything), 8, 0)
    folders = dict.fromkeys([*plan.writable, *plan.aliases.values(), SHARED_MEMORY], everything)
    for folder, rights in {"/dev": contents, "/proc": contents, **folders}.items():
        if os.path.isdir(folder):
            descriptor = os.open(folder, os.O_PATH)
            linux.call("syscall", _ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", rights, descriptor), 0)
            os.close(descriptor)
    linux.set_for_process(linux.PR_SET_NO_NEW_PRIVS, 1)
    linux.call("syscall", _RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)
