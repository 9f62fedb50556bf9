"""Runs the program once in a sandbox, and says how that went."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple

from torchglass.containment.sandbox import Run, Sandbox
from torchglass.diagnosis.run import Diagnosis, diagnose
from torchglass.dump import folders
from torchglass.dump.discovery import processes_in
from torchglass.dump.history import History
from torchglass.dump.processes import Process
from torchglass.dump.reader import recorded_folders
from torchglass.dump.text import count
from torchglass.messages import say
from torchglass.recording import launch
from torchglass.recording.options import Options
from torchglass.recording.runs import run_id
from torchglass.trials.ending import Marks, RunningTrial
from torchglass.trials.variation import Variation

_POLL_SECONDS = 0.05
Streams = Mapping[str, IO[bytes] | int | None]


class Ending(NamedTuple):
    status: int | None
    """None if it ran out of time, and 0 if it had made enough calls."""
    seconds: float
    trial: RunningTrial | None = None
    """The one that was running when it ended."""
    is_cut_short: bool = False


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
            return f"was ended by signal {-status}" + (", which can mean that memory ran out" if status == -9 else "")
        errors = [line for line in self.errors.splitlines() if _is_an_error(line)]
        last = (errors or self.errors.strip().splitlines() or [""])[-1]
        return f"exited with status {status}" + (f": {last[:200]}" if last else "") if status else None


def _is_an_error(line: str) -> bool:
    return bool(line[:1].strip()) and "Error" in line.removeprefix("torchglass: ").partition(":")[0]


def new_folder(sandbox: Sandbox) -> Path:
    return Path(tempfile.mkdtemp(dir=sandbox.scratch))


def run(sandbox: Sandbox, command: Sequence[str], variation: Variation, patience: float | None = None) -> Outcome:
    with hidden(sandbox, command, variation) as started:
        started.wait(patience)
    outcome = started.outcome()
    return run(sandbox, command, variation, patience) if should_start_again(sandbox, outcome) else outcome


def should_start_again(sandbox: Sandbox, outcome: Outcome) -> bool:
    if not (outcome.failure and sandbox.changes_method_after(outcome.errors)):
        return False
    say("the overlay mount could not contain one of the program's writes. Starting again under Landlock.")
    return True


@contextlib.contextmanager
def hidden(
    sandbox: Sandbox, command: Sequence[str], variation: Variation, options: Options | None = None
) -> Iterator[HiddenRun]:
    """Start the command with no input, and keep its output. It is ended with the block."""
    folder = new_folder(sandbox)
    folders.prepare(folder / "dump", identifier := run_id())
    environment = launch.environment(folder / "dump", identifier, options or Options())
    with (folder / "output").open("wb") as output, (folder / "errors").open("wb") as errors:
        streams: Streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": errors}
        with started(sandbox, command, environment, variation, streams=streams) as running:
            yield HiddenRun(running, folder)


@contextlib.contextmanager
def started(
    sandbox: Sandbox,
    command: Sequence[str],
    environment: Mapping[str, str],
    variation: Variation,
    aliases: Mapping[Path, Path] = {},
    streams: Streams | None = None,
) -> Iterator[Running]:
    variation = dataclasses.replace(variation, folder=variation.folder or str(new_folder(sandbox)))
    with sandbox.started(command, {**environment, **variation.environment()}, aliases, **streams or {}) as process:
        yield Running(process, Marks(Path(variation.folder)))
    if process.error:
        raise OSError(0, process.error)
    if process.refused:
        say(_refusal(process.refused))


class Running:
    def __init__(self, process: Run, marks: Marks) -> None:
        self._process, self._marks, self._began = process, marks, time.monotonic()
        self.ending: Ending | None = None

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    def wait(self, patience: float | None = None, until: Callable[[], bool] = bool) -> Ending | None:
        """Wait for the run to end or to have seen enough, or return None as soon as `until()` holds.

        It runs out of time if `patience` seconds pass in which no trial begins or ends.
        """
        since, trial = time.monotonic(), None
        while self.ending is None and not until():
            status = self._process.wait(_POLL_SECONDS)
            if trial != (trial := self._marks.running_trial()):
                since = time.monotonic()
            if status is not None or self._marks.are_all_done():
                self.ending = Ending(status or 0, self.seconds, trial, is_cut_short=status is None)
            elif patience is not None and time.monotonic() - since > patience:
                self.ending = Ending(None, patience, trial)
        return self.ending


class HiddenRun:
    def __init__(self, running: Running, folder: Path) -> None:
        self._running, self._folder = running, folder
        self.wait = running.wait

    def outcome(self, status: int = 0) -> Outcome:
        """Return what has come of it. If it has not ended, `status` stands in for its own."""
        ending = self._running.ending or Ending(status, self._running.seconds)
        with (self._folder / "errors").open("rb") as errors:
            errors.seek(max(0, errors.seek(0, 2) - 2**16))
            said = errors.read().decode(errors="replace")
        return Outcome(self._folder / "dump", ending, (self._folder / "output").read_bytes(), said)


def _refusal(paths: Sequence[str]) -> str:
    more = f" and {count(len(paths) - 3, 'more path')}" if len(paths) > 3 else ""
    return (
        f"a write to {', '.join(paths[:3])}{more} was refused. Mounting is not allowed here, so only the writes of "
        "Python itself, torch.save and safetensors can be contained. --allow-writes lets every write through."
    )
