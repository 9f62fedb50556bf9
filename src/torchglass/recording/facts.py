"""Adds to the record what Dynamo holds at a break or a failed guard, and PyTorch's trace leaves out."""

from __future__ import annotations

from collections.abc import Iterator

from torchglass.dump import events
from torchglass.dump.facts import BreakFacts
from torchglass.dump.journal import Journal
from torchglass.dynamo.evidence import breaks, guards
from torchglass.formats.breaks import backend_failure
from torchglass.formats.files import is_standard
from torchglass.formats.guard_failures import parse_guard_failure
from torchglass.formats.guarded_values import sources_in
from torchglass.recording.program_text import ProgramText

_MOST_SOURCES = 16


class FactRecorder:
    def __init__(self, journal: Journal, program: ProgramText) -> None:
        self._journal, self._program = journal, program
        self._breaks: set[object] = set()

    def started(self, compile: int) -> None:
        if objects := guards.arguments():
            self._journal.add(events.Arguments(compile, objects))

    def after(self, event: events.Event) -> None:
        """Call this while Dynamo is reporting the event."""
        match event:
            case events.GraphBreak(reason=reason) if backend_failure(reason):
                pass  # Dynamo stands at the end of the graph, and not at the operation that the backend gave up on.
            case events.GraphBreak(compile, summary, _, place, calls) if (summary, calls) not in self._breaks:
                # Dynamo meets a break again on each way to it, and in each frame that encloses it.
                self._at_break(compile, place, with_names=(summary, place) not in self._breaks)
                self._breaks |= {(summary, calls), (summary, place)}
            case events.FailedAt(compile, calls):
                self._at_break(compile, calls[-1], with_names=True)
            case events.Recompiled(compile, reasons):
                sources = dict.fromkeys(name for each in reasons for name in sources_in(parse_guard_failure(each)))
                if facts := guards.guarded(list(sources)[:_MOST_SOURCES]):
                    self._journal.add(events.FailedGuards(compile, facts))

    def transformed(self, compile: int) -> None:
        self._journal.add(events.Writes(compile, guards.written()))

    def _at_break(self, compile: int | None, place: events.Place | None, with_names: bool) -> None:
        if facts := breaks.at_break(with_names):
            self._journal.add(events.AtBreak(compile, place, facts))
            self._program.keep(file for file in _files_of_helpers(facts) if not is_standard(file))


def _files_of_helpers(facts: BreakFacts) -> Iterator[str]:
    """Name the files of the functions that the code at the break can call, since advice depends on what they do."""
    for frame in [each for each in facts.frames if not is_standard(each.place.file)][-1:]:
        yield from (each.defined_at.file for each in (frame.names | frame.globals).values() if each.defined_at)
