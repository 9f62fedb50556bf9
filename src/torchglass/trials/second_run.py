"""Runs the program again for `profile`, tries some of its calls there, and adds what that shows to the first dump."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from torchglass.containment.plan import UNCONTAINED
from torchglass.containment.sandbox import Sandbox
from torchglass.dump.events import Event
from torchglass.dump.journal import Journal
from torchglass.dump.measurements import Measured, ResultsDiffer, Tried, Uncompiled
from torchglass.dump.processes import RecordedProcess
from torchglass.dump.reader import EVENTS
from torchglass.formats.stacks import Place
from torchglass.messages import say
from torchglass.trials import runs, schedule
from torchglass.trials.variation import Variation

_EXTRA_SECONDS = 300
"""What a trial, or the rest of the run, may take beyond five times the whole first run."""
_MOST_RUNS = 6
_MOST_FILES = 100_000


def add_trials(
    sandbox: Sandbox, command: Sequence[str], processes: list[RecordedProcess], began: float, seconds: float
) -> None:
    """`began` and `seconds` are of the first run."""
    histories = {each.name: each.history() for each in processes}
    due = schedule.for_run(list(histories.values()))
    events: defaultdict[str, list[Tried | ResultsDiffer]] = defaultdict(list)
    reasons: dict[Place, tuple[int, str]] = {}
    """For a function, the call that could not be tried and why."""
    hidden: list[str] = []
    uncompiled: dict[str, list[Uncompiled]] = {}
    for _ in range(_MOST_RUNS):
        schedule.write(due, folder := runs.new_folder(sandbox))
        variation = Variation(hidden=hidden, module="torchglass.trials.scheduled", folder=str(folder))
        outcome = runs.run(sandbox, command, variation, _EXTRA_SECONDS + 5 * seconds)
        for name, history in outcome.histories.items():
            events[name] += [*history.of(Tried), *history.of(ResultsDiffer)]
            uncompiled[name] = history.of(Uncompiled)[-1:] or uncompiled.get(name, [])
        tried = {(each.function, each.call) for of_process in events.values() for each in of_process}
        due = {place: rest for place, entry in due.items() if (rest := _rest(entry, place, tried))}
        if outcome.failure and (last := outcome.ending.trial):
            say(f"a trial of {last.place.function} {outcome.failure}. Starting again without it.")
            reasons[last.place] = last.call, f"its trial {outcome.failure}"
            due.pop(last.place, None)
        elif not hidden and not tried and sandbox.method != UNCONTAINED and (hidden := _written_since(began, command)):
            say("it made no compiled call this time. Starting again, without the files that the first run wrote.")
        else:
            why = f"the second run {outcome.failure}" if outcome.failure else "the second run did not call it"
            reasons |= {
                place: (entry.compared[0], why)
                for place, entry in due.items()
                if outcome.failure or not any(place == at for at, _ in tried)
            }
            break
        if not due:
            break
    for process in processes:
        own = {each.function for each in histories[process.name].of(Measured)}
        append(process.folder, [*_for_process(own, events[process.name], reasons), *uncompiled.get(process.name, ())])


def _rest(entry: schedule.Entry, place: Place, tried: set[tuple[Place, int]]) -> schedule.Entry | None:
    last = max((call for at, call in tried if at == place), default=0)
    return entry._replace(compared=rest) if (rest := [each for each in entry.compared if each > last]) else None


def _for_process(
    functions: set[Place], events: list[Tried | ResultsDiffer], reasons: dict[Place, tuple[int, str]]
) -> Iterator[Event]:
    """Keep the first difference of each function, and give a reason for each that was not tried."""
    differing: set[Place] = set()
    for event in events:
        if event.function in functions and not (isinstance(event, ResultsDiffer) and event.function in differing):
            differing.update([event.function] if isinstance(event, ResultsDiffer) else [])
            yield event
    for place in sorted(functions, key=str):
        if place in reasons:
            yield Tried(place, reasons[place][0], limit=reasons[place][1])
        elif not any(each.function == place for each in events):
            yield Tried(place, 1, limit="it is first called long after the other functions, and takes little time")


def append(folder: Path, events: Sequence[Event]) -> None:
    if journal := Journal.reopen(folder, say):
        try:
            for event in events:
                journal.add(event)
        finally:
            journal.close(has_ended=False)


def _written_since(moment: float, command: Sequence[str]) -> list[str]:
    """List what was written in the working folder, or in one that the command names, such as a finished checkpoint."""
    named = (word.rpartition("=")[2] for word in command[1:])
    found: list[str] = []
    pending = list(dict.fromkeys(map(os.path.realpath, [".", *filter(os.path.isdir, named)])))
    for number, folder in enumerate(pending):
        try:
            entries = list(os.scandir(folder)) if number < _MOST_FILES else []
            names = {each.name for each in entries}
            if EVENTS in names or "pyvenv.cfg" in names:
                continue
            new = [each for each in entries if each.stat(follow_symlinks=False).st_mtime >= moment]
        except OSError:
            continue
        found += [each.path for each in new if not each.is_dir() and not each.name.endswith((".py", ".pyc"))]
        pending += [each.path for each in entries if each.is_dir(follow_symlinks=False) and each.name[0] != "."]
    return found[:1000]
