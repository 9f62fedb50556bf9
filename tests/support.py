"""What the tests of recording, stepping and the command line share."""

import importlib.metadata
import os
import subprocess
import sys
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
        env={**os.environ, **{name: str(value) for name, value in variables.items()}},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )


def record(*arguments, cwd, **variables):
    return python("-m", "torchglass", "record", *arguments, cwd=cwd, **variables)


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
