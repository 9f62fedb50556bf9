"""Writes what the checks find into the dump, each thing once."""

from __future__ import annotations

import contextlib
import dataclasses
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import Protocol

from torchglass.dump import checks, events
from torchglass.dump.journal import Journal
from torchglass.dump.names import FileNames

INPUTS = "{inputs}"
"""Stands in a script for the name of the file with its tensors."""


class Recording(Protocol):
    def shielded(self, compile: int | None, what: str) -> contextlib.AbstractContextManager[None]:
        """Takes the recording's lock, and turns an exception into a warning."""

    def compile_labelled(self, label: str) -> int | None: ...

    def journal(self) -> Journal | None: ...


@dataclass(frozen=True)
class Reproducer:
    script: str
    tensors: bytes
    remarks: tuple[str, ...]


class NumericsWriter:
    """The recording's lock is held only to write: a replay may compile, and the compiler's hooks take that lock."""

    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        self._names = FileNames()
        self._ids: dict[Hashable, int] = {}
        self._calls: Counter[int] = Counter()
        self._unsettled: set[int] = set()
        self.why_off: str | None = None
        """Why the checks that were asked for could not start."""

    def compiled(self, compile: int, graphs: Iterable[str]) -> None:
        """Say of each graph that it was not checked, if the checks could not start."""
        if self.why_off:
            for graph in graphs:
                self.add(checks.NotChecked(compile, graph, "not checked", self.why_off))

    def frame_of(self, compile: int) -> Hashable:
        """Return what the variants of one frame have in common."""
        with self._writing(compile, "the frame of a graph") as journal:
            if journal and (started := journal.history.compiles[compile].started):
                return started.function, started.resume
        return compile

    def add(self, event: events.CompileEvent) -> None:
        with self._writing(event.compile, "a note of the numerics checks") as journal:
            if journal:
                journal.add(event)

    def failed(self, compile: int, what: str, error: Exception) -> None:
        with self.recording.shielded(compile, what):
            raise error

    def knows(self, key: Hashable) -> bool:
        return key in self._ids

    def id_of(self, key: Hashable) -> tuple[int, bool]:
        """Return the number of the `NonFinite` with this key, and whether it is new."""
        is_new = key not in self._ids
        return self._ids.setdefault(key, len(self._ids)), is_new

    def report(self, event: checks.NonFinite | checks.Mismatch, reproducer: Reproducer | None) -> None:
        with self._writing(event.compile, "a reproducer") as journal:
            if journal and reproducer:
                stem = self._names.reproducer("nonfinite" if isinstance(event, checks.NonFinite) else "mismatch")
                tensors = journal.write(f"{stem}.pt", reproducer.tensors)
                script = journal.write(f"{stem}.py", reproducer.script.replace(repr(INPUTS), repr(tensors)))
                meaning = "A script that reproduces a finding of `torchglass why`"
                journal.add(events.Extra(event.compile, script, meaning))
                event = dataclasses.replace(event, reproducer=script, remarks=event.remarks + reproducer.remarks)
        with self._writing(event.compile, "a finding of the numerics checks") as journal:
            if journal:
                journal.add(event)
                journal.write_index()

    def count(self, id: int) -> None:
        """One more call had this `NonFinite`. The record hears of it ever more rarely, and at the end."""
        self._calls[id] += 1
        if self._calls[id] > 1:
            self._unsettled.add(id)
            if self._calls[id].bit_count() == 1:
                self.settle()

    def settle(self) -> None:
        while self._unsettled:
            id = self._unsettled.pop()
            self.add(checks.Recurred(None, id, self._calls[id]))

    @contextlib.contextmanager
    def _writing(self, compile: int | None, what: str) -> Iterator[Journal | None]:
        journal = None
        with self.recording.shielded(compile, what):
            journal = self.recording.journal()
        with self.recording.shielded(compile, what):
            yield journal
