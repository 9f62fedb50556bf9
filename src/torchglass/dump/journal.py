"""One process's folder while it is being written."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from torchglass.dump import events, folders, locks, running
from torchglass.dump.history import History
from torchglass.dump.index import render_index
from torchglass.dump.names import INDEX
from torchglass.dump.reader import EVENTS, Record, recorded_folders
from torchglass.dump.writer import Writer


@dataclass
class Journal:
    """Keeps the record, its `History` and index.md in step."""

    history: History
    _writer: Writer
    _warn: Callable[[str], None]
    """Told when a file of the user's is in the way."""
    findings: Sequence[str] = ()
    """What the index opens with, once it is known."""

    @classmethod
    def begin(
        cls, root: Path, start: events.Start, warn: Callable[[str], None], *, afresh: bool, rank: int | None = None
    ) -> Journal:
        writer, kept = folders.claim(root, start, afresh=afresh, rank=rank)
        if not start.rank and (others := folders.left_unfinished(root, start.run)):
            warn(
                f"{others[0]} is kept, because a run on another machine may still be writing to it. "
                f"If that run has ended, delete {root} before the next run."
            )
        return cls(History((start, *kept)), writer, warn)

    @classmethod
    def reopen(cls, folder: Path, warn: Callable[[str], None]) -> Journal | None:
        """Take over from a process that has ended. None if it has not."""
        if (record := locks.LockedFile.acquire(folder / EVENTS)) is None:
            return None
        earlier = list(Record(folder))
        history = History(earlier)
        if history.end is None and history.start and folders.is_elsewhere(history.start):
            record.release()
            return None
        return cls(history, Writer(folder, record, earlier), warn)

    @property
    def folder(self) -> Path:
        return self._writer.folder

    def add(self, event: events.Event) -> None:
        self.history.add(event)
        self._writer.append(event)

    def write(self, name: str, text: str | bytes, basis: str | None = None) -> str:
        """Returns the file that stands for the text. Given a `basis`, that may be the user's edit of the same text."""
        if basis is not None and (edit := self._writer.edit_of(name, basis)):
            self._note(events.Edited(edit, self._writer.write(f"{edit}.orig", text), current=True))
            self._warn(f"{self.folder / edit} has your edits, so it is kept. Edits run only {running.WHERE}.")
            return edit
        written = self._writer.write(name, text, basis)
        if written != name and basis is not None and name in self.history.kept:
            self._note(events.Edited(name, written, current=False))
            self._warn(f"{self.folder / name} has your edits, so it is kept. {running.outdated(written)}")
        elif written != name:
            self._warn(f"{self.folder / name} is yours or has your edits, so it is kept. The new text is in {written}.")
        return written

    def _note(self, edit: events.Edited) -> None:
        if self.history.edited.get(edit.file) != edit:
            self.add(edit)

    def write_index(self) -> None:
        others = [folder for folder in recorded_folders(self.folder) if folder != self.folder]
        self.write(
            INDEX,
            render_index(self.history, [other.name for other in others if (other / INDEX).exists()], self.findings),
        )

    @property
    def is_cut_short(self) -> bool:
        """Whether the last write to the record failed."""
        return self._writer.mid_line

    def close(
        self, error: str | None = None, *, has_ended: bool = True, while_locked: Callable[[], None] = lambda: None
    ) -> None:
        """Finish the folder. `while_locked` is called when it is whole, and no other run can clear it yet."""
        try:
            if has_ended and self.history.end is None:
                self.add(events.End(time.time(), error))
            self.write_index()
            while_locked()
        finally:
            self._writer.close()
