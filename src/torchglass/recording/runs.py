"""What tells one run from another, and one rank from another."""

from __future__ import annotations

import hashlib
import multiprocessing
import os
import uuid

RUN_VARIABLE = "TORCHGLASS_RUN"
_LAUNCHER_VARIABLES = ("TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT", "MASTER_ADDR", "MASTER_PORT")


def run_id() -> str:
    """Processes that were started together get the same id without talking to each other."""
    if RUN_VARIABLE in os.environ:
        return os.environ[RUN_VARIABLE]
    if multiprocessing.parent_process() is not None:
        family = bytes(multiprocessing.current_process().authkey)
    elif launched_rank() is not None:
        # A launcher's own id may be the same for every job, so the launcher's process counts too.
        family = repr([os.getppid(), *map(os.environ.get, _LAUNCHER_VARIABLES)]).encode()
    else:
        return uuid.uuid4().hex
    return hashlib.sha256(b"torchglass run " + family).hexdigest()[:32]


def launched_rank() -> int | None:
    """The rank that a launcher such as torchrun gave this process, if it is one of several."""
    rank = os.environ.get("RANK", "")
    return int(rank) if rank.isdecimal() and os.environ.get("WORLD_SIZE") != "1" else None
