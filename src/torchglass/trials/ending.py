"""Ends a run early. Its processes say when they have seen enough, and are then killed from outside.

An exception would not do: the program could catch it, or save a checkpoint on its way out.
"""

from __future__ import annotations

import contextlib
import importlib
import json
import os
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, NoReturn

from torchglass import saving
from torchglass.formats.stacks import Place

_LEAST_GRACE_SECONDS = 5


class RunningTrial(NamedTuple):
    place: Place
    call: int


class Marks:
    """A folder in which each process of a run says how far it is."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._began = time.monotonic()
        self._deadline: float | None = None

    def join(self) -> None:
        self._own("calling").touch()

    @contextlib.contextmanager
    def trying(self, place: Place, call: int) -> Iterator[None]:
        """Say which trial is to blame if the process dies or hangs in the block."""
        saving.replace(self._own("trying"), json.dumps([place.file, place.line, place.function, call]).encode())
        try:
            yield
        finally:
            self._own("trying").unlink()

    def wait_to_be_killed(self) -> NoReturn:
        flush_output()
        self._own("done").touch()
        while True:
            with contextlib.suppress(BaseException):  # A signal's handler must not lead back into the program.
                time.sleep(60)

    def _own(self, mark: str) -> Path:
        return self._folder / f"{os.getpid()}.{mark}"

    def running_trial(self) -> RunningTrial | None:
        for file in self._folder.glob("*.trying"):
            with contextlib.suppress(FileNotFoundError):
                *place, call = json.loads(file.read_bytes())
                return RunningTrial(Place(*place), call)
        return None

    def are_all_done(self) -> bool:
        """Say whether to end the run. After the first process, the others get as long again as it took."""
        calling, done = ({file.stem for file in self._folder.glob(f"*.{mark}")} for mark in ("calling", "done"))
        if not done:
            return False
        now = time.monotonic()
        self._deadline = self._deadline or now + max(_LEAST_GRACE_SECONDS, now - self._began)
        return calling <= done or now > self._deadline


def allow_new_threads() -> None:
    """Undo what Python does as it begins to shut down, which is to have these modules refuse new work."""
    vars(threading)["_SHUTTING_DOWN"] = False
    vars(importlib.import_module("concurrent.futures.thread"))["_shutdown"] = False


def flush_output() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, ValueError, AttributeError):
            stream.flush()
