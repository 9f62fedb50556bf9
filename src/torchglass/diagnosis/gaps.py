"""Lists what a diagnosis could not look at, so that its verdict claims no more than was seen."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from torchglass.dump import checks, events, outcome
from torchglass.dump.history import History
from torchglass.dump.processes import Process
from torchglass.dump.text import count, one_line
from torchglass.rules.context import Context


class Gap(NamedTuple):
    brief: str
    """A few words for the verdict line."""
    note: str = ""
    """The whole sentence, unless `Process.damage` has it."""
    is_loss: bool = False
    """Whether a finding may be absent by accident, as after a kill, and not because of a known limit."""


UNFINISHED = Gap(
    "the recording did not end",
    "The recording had not ended: the program is still running, was killed, or could not write to the disk.",
    is_loss=True,
)
UNREPORTED_BREAKS = Gap(
    "PyTorch did not report its graph breaks",
    "This release of PyTorch does not report its graph breaks, so there may be more findings.",
)


def gaps_in(process: Process, history: History) -> Iterator[Gap]:
    yield from _in_the_ending(process, history)
    if process.skipped:
        yield Gap("some records are damaged", is_loss=True)
    if process.not_understood:
        kinds = ", ".join(sorted(process.not_understood))
        note = f"This torchglass does not understand {count(process.not_understood.total(), 'record')}: {kinds}."
        yield Gap("some records were not understood", note)
    for missing in (each for compile in history.all_compiles for each in compile.missing):
        if missing.reason != outcome.SOURCE_UNVERIFIED:
            yield Gap("some things were not recorded", f"Not recorded: {missing.what}: {missing.reason}.", is_loss=True)
    yield from _in_the_checks(history)
    for event in history.precompiled:
        yield Gap("some code was compiled ahead of time", outcome.of_precompiled(event))
    for folder in history.paused_by:
        yield Gap("a nested recording took over", f"What was compiled during a nested recording is in {folder}.")
    if history.resumes and not any(compile.breaks for compile in history.all_compiles):
        yield UNREPORTED_BREAKS


def but(gaps: Iterable[Gap]) -> str:
    """Return the clause that qualifies a verdict, such as ", but the recording did not end". It may be empty."""
    briefs = " and ".join(dict.fromkeys(gap.brief for gap in gaps))
    return f", but {one_line(briefs, 1000)}" if briefs else ""


def _in_the_ending(process: Process, history: History) -> Iterator[Gap]:
    if process.is_log:
        if _ends_inside_a_compile(history):
            note = "The log ends inside a compile: the program is still running or was killed, or the log was cut."
            yield Gap("the log ends inside a compile", note, is_loss=True)
    elif history.end is None:
        yield UNFINISHED
    elif (error := history.end.error) not in (None, "SystemExit"):
        note = f"The program ended with {error}. This is what was compiled until then."
        was_killed = error == "KeyboardInterrupt" or not str(error).isidentifier()
        yield Gap(f"the program ended with {error}", note, is_loss=was_killed)


def _ends_inside_a_compile(history: History) -> bool:
    """Whether the last compile has no end. The logs of torch 2.3 give none an end, and so cannot show this."""
    compiles = list(history.compiles.values())
    reports_ends = any(compile.finished or compile.of(events.Phase) for compile in compiles)
    reports_ends = reports_ends or bool(history.start and history.start.versions)
    return reports_ends and any(compile.finished is None for compile in compiles[-1:])


def _in_the_checks(history: History) -> Iterator[Gap]:
    for compile in history.all_compiles:
        for event in compile.of(checks.NotChecked):
            home = Context(history).home(compile)
            owner = f" of {history.name_of(compile)} ({home})" if compile.started else ""
            note = f"The graph {event.graph}{owner} was {event.what}: {event.reason}."
            yield Gap("the numerics of some graphs were not fully checked", note)
    if history.compiled_earlier:
        names = ", ".join(dict.fromkeys(place.function for place in history.compiled_earlier))
        verb = "checked" if history.other.of(checks.Checking) else "looked at"
        note = (
            f"What was compiled before recording began was not {verb}: {names}. Dynamo reuses it, "
            "and the sizes that it saw. To clear them, call torch.compiler.reset()."
        )
        yield Gap("some functions were compiled before recording began", note)
