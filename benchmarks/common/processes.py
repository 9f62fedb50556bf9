"""Compiles workloads in new processes that share one core, so that whatever slows the machine slows them alike."""

import compileall
import contextlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import torchglass


def side_by_side(*jobs):
    """Each job is the arguments of `first_call`. Gives what each measured."""
    compileall.compile_dir(Path(torchglass.__file__).parent, quiet=1)  # As installing it does.
    with contextlib.ExitStack() as stack:
        running = [stack.enter_context(_started(job)) for job in jobs]
        return [_result(process) for process in running]


@contextlib.contextmanager
def _started(job):
    with tempfile.TemporaryDirectory() as folder:
        environment = {
            **os.environ,
            "OMP_NUM_THREADS": "1",
            "PYTHONHASHSEED": "0",
            "TORCHINDUCTOR_CACHE_DIR": folder,
            "TORCHINDUCTOR_COMPILE_THREADS": "1",
            "TMPDIR": folder,  # Inductor keeps its precompiled headers there, whatever its cache.
        }
        command = [sys.executable, "-m", "common.first_call", json.dumps({**job, "dump": f"{folder}/dump"})]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, cwd=Path(__file__).parent.parent, env=environment, **pipes) as process:
            if hasattr(os, "sched_setaffinity"):
                os.sched_setaffinity(process.pid, {max(os.sched_getaffinity(0))})
            yield process


def _result(process):
    output, errors = process.communicate()
    if process.returncode or "torchglass:" in errors:  # A recording that lost something does not count.
        raise SystemExit(errors)
    return json.loads(output.splitlines()[-1])
