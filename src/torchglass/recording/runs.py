"""What tells one run from another, and one rank from another."""

from __future__ import annotations

import hashlib
import multiprocessing
import os
import uuid

RUN_VARIABLE = "TORCHGLASS_RUN"
_RANK_AND_SIZE = (
    ("RANK", "WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
)
"""The innermost launcher first: `srun` may start `mpirun` or `torchrun`, and not the other way round."""
_LAUNCHER = ("TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT", "MASTER_ADDR", "MASTER_PORT", "WORLD_SIZE")
_SCHEDULER = ("SLURM_JOB_ID", "SLURM_STEP_ID", "PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid", "PMI_JOBID", "PMI_KVSNAME")


def run_id() -> str:
    """Processes that were started together get the same id without talking to each other."""
    if RUN_VARIABLE in os.environ:
        return os.environ[RUN_VARIABLE]
    if multiprocessing.parent_process() is not None:
        family = bytes(multiprocessing.current_process().authkey)
    elif launched_rank() is not None:
        # A launcher's own id may be the same for every job, so its process counts too, if all ranks have that parent.
        has_one_parent = "RANK" in os.environ and not _spans_machines()
        family = repr([has_one_parent and os.getppid(), *map(os.environ.get, (*_LAUNCHER, *_SCHEDULER))]).encode()
    else:
        return uuid.uuid4().hex
    return hashlib.sha256(b"torchglass run " + family).hexdigest()[:32]


def launched_rank() -> int | None:
    """Return the rank that torchrun, MPI or Slurm gave this process, if it is one of several."""
    for rank, size in _RANK_AND_SIZE:
        # Slurm sets a rank in a batch script too, where there is no step.
        if os.environ.get(rank, "").isdecimal() and (size in os.environ or rank == "RANK"):
            return None if os.environ.get(size) == "1" else int(os.environ[rank])
    return None


def own_rank() -> int | None:
    """Return the launched rank, unless this process has only inherited it."""
    return None if multiprocessing.parent_process() else launched_rank()


def _spans_machines() -> bool:
    local, world = os.environ.get("LOCAL_WORLD_SIZE"), os.environ.get("WORLD_SIZE")
    return local != world if local else any(name in os.environ for name in _SCHEDULER)
