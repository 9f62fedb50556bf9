"""Takes stock of folders, and runs commands beside them."""

import os
import subprocess
import sys

from containment import machines
from support import PATIENCE

_CONTAIN = """
import pathlib, sys, tempfile
from torchglass.containment.sandbox import Sandbox
from torchglass.recording import launch
with tempfile.TemporaryDirectory() as scratch:
    sandbox = Sandbox(pathlib.Path(scratch), sys.argv[1:])
    with sandbox.started(sys.argv[1:], launch.with_boot()) as run:
        run.wait()
print(sandbox.method, *run.refused, file=sys.stderr)
sys.exit(run.status)
"""


def stock(*folders):
    def facts(path):
        status = path.lstat()
        held = os.readlink(path) if path.is_symlink() else path.read_bytes() if path.is_file() else None
        return held, status.st_mode, status.st_nlink if held else 0, status.st_mtime_ns if held else 0

    ours = {"torchglass_dump", "__pycache__"}
    return {path: facts(path) for folder in folders for path in folder.rglob("*") if not ours & {*path.parts}}


def run(command, cwd, **variables):
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    return subprocess.run(
        list(map(str, command)), cwd=cwd, env=environment, capture_output=True, text=True, timeout=PATIENCE
    )


def contained(kind, command, cwd, **variables):
    """The last line of standard error has the method, and the paths that were refused."""
    return run([*machines.prefix(kind), sys.executable, "-c", _CONTAIN, *command], cwd, **variables)


def torchglass(kind, *arguments):
    return [*machines.prefix(kind), sys.executable, "-m", "torchglass", *arguments]
