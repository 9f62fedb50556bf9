"""Says how one run is contained. It reaches the keeper and each of the run's processes through the environment."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable
from typing import NamedTuple

VARIABLE = "TORCHGLASS_CONTAINED"
OVERLAY, LANDLOCK, UNCONTAINED = "overlay", "landlock", "uncontained"
WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
"""A file that is opened with any of these flags may be changed."""
SHARED_MEMORY = "/dev/shm"
CACHE_VARIABLES = ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "CUDA_CACHE_PATH", "PYTORCH_KERNEL_CACHE_PATH")


class Plan(NamedTuple):
    method: str
    scratch: str
    """The command's temporary folder. The run really writes there, and the keeper deletes it if the command dies."""
    report: str
    """The file in which the keeper lists the paths that were refused, or says why it could not start the run."""
    caches: list[str]
    """The compile caches, which the run really writes to as well."""
    aliases: dict[str, str]
    """For a path in `scratch`, a folder that can be written through that path and no other."""
    is_strict: bool
    """Whether a process that was started outside the containment must stop."""
    layer: str = ""
    """The folder that takes all other writes. The keeper makes it, and deletes it."""
    keeper: int = 0

    @property
    def writable(self) -> list[str]:
        return [self.scratch, self.layer, *self.caches]

    def environment(self) -> dict[str, str]:
        return {VARIABLE: json.dumps(self._asdict())}

    @classmethod
    def of_this_process(cls) -> Plan:
        return cls(**json.loads(os.environ[VARIABLE]))


def is_under(path: str, folders: Iterable[str]) -> bool:
    return any(f"{path}/".startswith(f"{folder.rstrip('/')}/") for folder in folders)


def is_kernels(path: str) -> bool:
    """Say whether a path is a device or one of the kernel's own files, which hold nothing of the user's."""
    return is_under(path, ("/dev", "/proc", "/sys")) and not is_under(path, [SHARED_MEMORY])
