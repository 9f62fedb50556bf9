"""What the tests of recording, stepping and the command line share."""

import importlib.metadata
import multiprocessing
import os
import runpy
import subprocess
import sys
import tempfile
import textwrap
import time
from pathlib import Path

from torchglass.dump.history import History
from torchglass.dump.reader import Record
from torchglass.dynamo.releases import is_before

EXAMPLES = Path(__file__).parent.parent / "examples"
PATIENCE = 300
"""Seconds. Generous, since a cold Inductor compile on a busy machine takes a minute."""


def before_torch(release):
    return is_before(importlib.metadata.version("torch"), release)


def names(folder, pattern="*"):
    return sorted(path.name for path in Path(folder).glob(pattern) if not path.name.startswith("."))


def text_of(folder, pattern):
    (file,) = Path(folder).glob(pattern)
    return file.read_text(encoding="utf-8")


def index_of(folder):
    return text_of(folder, "index.md")


def events_of(folder, kind):
    return [event for event in Record(Path(folder)) if isinstance(event, kind)]


def history_of(folder):
    return History(Record(Path(folder)))


def write(path, source):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(source).lstrip("\n"), encoding="utf-8")
    return path


def python(*arguments, cwd, **variables):
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=cwd,
        env=_environment(variables),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )


def run_script(path, *arguments, cwd, **variables):
    """Like `python`, but five seconds sooner: the process is a fork of one that has only imported PyTorch.

    So PyTorch does not see `variables` on import, and `atexit` handlers do not run.
    """
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torch._dynamo"])
    command = [str(path), *map(str, arguments)]
    with tempfile.TemporaryDirectory() as folder:
        outputs = Path(folder, "stdout"), Path(folder, "stderr")
        process = context.Process(target=_become_script, args=(command, cwd, _environment(variables), outputs))
        process.start()
        process.join(PATIENCE)
        process.kill()
        return subprocess.CompletedProcess(command, process.exitcode, *(file.read_text() for file in outputs))


def _become_script(command, cwd, environment, outputs):
    for descriptor, file in enumerate(outputs, 1):
        os.dup2(os.open(file, os.O_WRONLY | os.O_CREAT), descriptor)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv = command
    runpy.run_path(command[0], run_name="__main__")


def _environment(variables):
    return {**os.environ, **{name: str(value) for name, value in variables.items()}}


def record(*arguments, cwd, **variables):
    return python("-m", "torchglass", "record", *arguments, cwd=cwd, **variables)


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
