"""Keeps a run for a notebook, where another cell or kernel may record into the same folder at any time."""

from __future__ import annotations

import contextlib
import shutil
import tempfile
from pathlib import Path

from torchglass.dump.events import Start
from torchglass.dump.reader import EVENTS, DumpError, Record, recorded_folders
from torchglass.dump.writer import Manifest


class OwnCopy:
    """A copy of the records under `root`: those of one run if `run` is given, and otherwise all."""

    def __init__(self, root: Path, run: str | None = None) -> None:
        self._root, self._run = root, run
        self._copy: tempfile.TemporaryDirectory[str] | None = None
        self._is_final = False

    def originals(self) -> list[Path]:
        """List the folders under the root that still hold the run."""
        folders = recorded_folders(self._root) if self._root.is_dir() else []
        return [folder for folder in folders if self._run is None or _run_in(folder) == self._run]

    def take(self) -> None:
        """Keep the records as they are now, until this object is deleted."""
        self._copy = self._copied()
        self._is_final = True

    @property
    def folder(self) -> Path:
        """The folder of the copy. Before `take`, the run is still going, and is copied anew each time."""
        if self._copy is None or not self._is_final:
            self._copy = self._copied()
        return Path(self._copy.name)

    def _copied(self) -> tempfile.TemporaryDirectory[str]:
        copy = tempfile.TemporaryDirectory(prefix="torchglass-")
        for number, folder in enumerate(self.originals()):
            # A process that found the top folder taken by another kernel is still the first of its own run.
            is_first = number == 0 and not folder.name.startswith("rank_")
            (target := Path(copy.name, "" if is_first else folder.relative_to(self._root))).mkdir(exist_ok=True)
            for name in {EVENTS, *Manifest(folder, Record(folder)).digests}:
                if (folder / name).is_file() and not name.endswith(".pt"):
                    shutil.copy(folder / name, target)
        return copy


def _run_in(folder: Path) -> str | None:
    with contextlib.suppress(DumpError):  # Another kernel may be clearing it.
        return next(event.run for event in Record(folder) if isinstance(event, Start))
    return None
