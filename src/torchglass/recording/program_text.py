"""Copies into the record the source files that a compile involves."""

from __future__ import annotations

from collections.abc import Iterable

from torchglass.dump import events, notebooks
from torchglass.dump.journal import Journal
from torchglass.dump.source_files import source_of
from torchglass.formats import fx
from torchglass.formats.files import is_library, is_torch
from torchglass.formats.stacks import absolute, give_title

LONGEST_FILE = 2**20
"""In characters. A longer file is left out."""


class ProgramText:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._seen: set[str] = set()

    def keep(self, files: Iterable[str]) -> None:
        """Files with code that Dynamo traced. A model from a library counts, and PyTorch itself does not."""
        for file in files:
            if file not in self._seen:
                self._seen.add(file)
                text = "" if is_torch(file) else source_of(file)
                if 0 < len(text) <= LONGEST_FILE and not notebooks.only_calls_a_magic(text):
                    if cell := notebooks.cell_in(file, text):
                        give_title(file, cell.title)
                    self._journal.add(events.SourceText(file, text, *(cell or ())))

    def keep_callers(self, stack: events.Stack) -> None:
        self.keep(place.file for place in stack if not is_library(place.file))

    def keep_origins(self, graph: str) -> None:
        self.keep(absolute(file) for file, *_ in fx.quoted_lines(graph))
