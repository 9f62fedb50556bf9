"""Runs the finished script as its reader will: in a new interpreter, with the compiler and without."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from torchglass.dump.text import one_line
from torchglass.formats.files import is_library
from torchglass.reduction import verdicts
from torchglass.reduction.processes import crash_kind
from torchglass.reduction.verdicts import Verdict

_SECONDS_TO_START = 60


def objection(file: Path, verdict: Verdict, path: Sequence[str], limit: float) -> str | None:
    """Say how the script differs from what its comments claim, if it does. `path` has the program's modules."""
    eager = _run(file, path, limit, TORCHDYNAMO_DISABLE="1")
    if eager is None or eager.returncode:
        return f"it fails without the compiler too: {_last_line(eager)}"
    compiled = _run(file, path, limit)
    if compiled is None:
        return None if verdict.kind == verdicts.HANG else "it does not end"
    if not compiled.returncode:
        return "it passes with the compiler"
    types = [line.partition(":")[0].rpartition(".")[2] for line in compiled.stderr.splitlines()]
    is_same = verdict.exception in types if verdict.exception else verdict.kind == crash_kind(compiled.returncode)
    return None if is_same else f"it fails in another way: {_last_line(compiled)}"


def _run(file: Path, path: Sequence[str], limit: float, **variables: str) -> subprocess.CompletedProcess[str] | None:
    own = [each for each in path if not is_library(os.path.join(each, ""))]
    folders = [*filter(None, [os.environ.get("PYTHONPATH")]), *own]
    try:
        return subprocess.run(
            [sys.executable, file],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(folders), **variables},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=limit + _SECONDS_TO_START,
        )
    except subprocess.TimeoutExpired:
        return None


def _last_line(ended: subprocess.CompletedProcess[str] | None) -> str:
    if ended is None:
        return "it does not end"
    return one_line(ended.stderr.strip().rpartition("\n")[2]) or f"it exits with status {ended.returncode}"
