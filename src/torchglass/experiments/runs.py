"""Runs the program once in a sandbox, and says how that went."""

from __future__ import annotations

import dataclasses
import functools
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple

from torchglass.containment.sandbox import Sandbox
from torchglass.diagnosis.run import Diagnosis, diagnose
from torchglass.dump import folders
from torchglass.dump.discovery import processes_in
from torchglass.dump.history import History
from torchglass.dump.processes import Process
from torchglass.dump.reader import recorded_folders
from torchglass.dump.text import count
from torchglass.experiments.ending import Marks
from torchglass.experiments.variation import Variation
from torchglass.messages import say
from torchglass.recording import launch
from torchglass.recording.options import Options
from torchglass.recording.runs import run_id

_POLL_SECONDS = 0.1
Streams = Mapping[str, IO[bytes] | int | None]


class Ending(NamedTuple):
    status: int | None
    """None if it ran out of time, and 0 if it had made enough calls."""
    seconds: float
    refused: Sequence[str] = ()
    """The paths that it was kept from writing."""


@dataclass(frozen=True)
class Outcome:
    dump: Path
    ending: Ending
    output: bytes = b""
    errors: str = ""

    @functools.cached_property
    def processes(self) -> list[Process]:
        return processes_in(self.dump) if self.dump.is_dir() and recorded_folders(self.dump) else []

    @functools.cached_property
    def histories(self) -> dict[str, History]:
        return {process.name: process.history() for process in self.processes}

    @functools.cached_property
    def diagnosis(self) -> Diagnosis:
        return diagnose(self.processes)

    @property
    def failure(self) -> str | None:
        """Say how the run failed, if it did."""
        status = self.ending.status
        if status is None:
            return f"did not end within {self.ending.seconds:.0f} s"
        if status < 0:
            return f"was ended by signal {-status}" + (", as when memory runs out" if status == -9 else "")
        errors = [line for line in self.errors.splitlines() if _is_an_error(line)]
        last = (errors or self.errors.strip().splitlines() or [""])[-1]
        return f"exited with status {status}" + (f": {last[:200]}" if last else "") if status else None


def _is_an_error(line: str) -> bool:
    return bool(line[:1].strip()) and "Error" in line.removeprefix("torchglass: ").partition(":")[0]


def run(sandbox: Sandbox, command: Sequence[str], variation: Variation, timeout: float | None = None) -> Outcome:
    """Run the command with no input, and keep its output."""
    dump = Path(tempfile.mkdtemp(dir=sandbox.scratch))
    folders.prepare(dump, run := run_id())
    environment = launch.environment(dump, run, Options())
    with tempfile.TemporaryFile(dir=sandbox.scratch) as output, tempfile.TemporaryFile(dir=sandbox.scratch) as errors:
        streams: Streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": errors}
        ending = execute(sandbox, command, environment, variation, timeout, streams=streams)
        output.seek(0)
        errors.seek(max(0, errors.tell() - 2**16))
        return Outcome(dump, ending, output.read(), errors.read().decode(errors="replace"))


def execute(
    sandbox: Sandbox,
    command: Sequence[str],
    environment: Mapping[str, str],
    variation: Variation,
    timeout: float | None = None,
    aliases: Mapping[Path, Path] = {},
    streams: Streams | None = None,
) -> Ending:
    """Run the command until it ends, has made the variation's calls, or runs out of time."""
    folder = tempfile.mkdtemp(dir=sandbox.scratch)
    marks, began = Marks(Path(folder)), time.monotonic()
    variables = {**environment, **dataclasses.replace(variation, marks=folder).environment()}
    with sandbox.started(command, variables, aliases, **streams or {}) as started:
        while (status := started.wait(_POLL_SECONDS)) is None:
            if marks.are_all_done():
                status = 0
                break
            if timeout is not None and time.monotonic() - began > timeout:
                break
    if started.error:
        raise OSError(0, started.error)
    if started.refused:
        say(_refusal(started.refused))
    return Ending(status, time.monotonic() - began, started.refused)


def _refusal(paths: Sequence[str]) -> str:
    more = f" and {count(len(paths) - 3, 'more path')}" if len(paths) > 3 else ""
    return (
        f"a write to {', '.join(paths[:3])}{more} was refused. Mounting is not allowed here, so only the writes of "
        "Python itself, torch.save and safetensors can be contained. --allow-writes lets every write through."
    )
