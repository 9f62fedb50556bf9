"""Ends a run early. Its processes say when they have seen enough, and are then killed from outside.

An exception would not do: the program could catch it, or save a checkpoint on its way out.
"""

from __future__ import annotations

import contextlib
import os
import sys
import time
from pathlib import Path
from typing import NoReturn

_LEAST_GRACE_SECONDS = 5


class Marks:
    """A folder with a file for each process that calls compiled code, and another once it has seen enough."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._began = time.monotonic()
        self._deadline: float | None = None

    def join(self) -> None:
        (self._folder / f"{os.getpid()}.calling").touch()

    def wait_to_be_killed(self) -> NoReturn:
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(OSError, ValueError, AttributeError):
                stream.flush()
        (self._folder / f"{os.getpid()}.done").touch()
        while True:
            with contextlib.suppress(BaseException):  # A signal's handler must not lead back into the program.
                time.sleep(60)

    def are_all_done(self) -> bool:
        """Say whether to end the run. After the first process, the others get as long again as it took."""
        calling, done = ({file.stem for file in self._folder.glob(f"*.{mark}")} for mark in ("calling", "done"))
        if not done:
            return False
        now = time.monotonic()
        self._deadline = self._deadline or now + max(_LEAST_GRACE_SECONDS, now - self._began)
        return calling <= done or now > self._deadline
