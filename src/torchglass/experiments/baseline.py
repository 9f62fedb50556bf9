"""Runs the program without the compiler, and adds what that shows to the dump of the run with it."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from torchglass.containment.sandbox import Sandbox
from torchglass.dump.events import Event
from torchglass.dump.history import History
from torchglass.dump.journal import Journal
from torchglass.dump.measurements import Compared, Measured, Resources
from torchglass.dump.processes import RecordedProcess
from torchglass.experiments import results, runs
from torchglass.experiments.variation import Variation
from torchglass.messages import say


def add_baseline(sandbox: Sandbox, command: Sequence[str], processes: list[RecordedProcess], calls: int | None) -> None:
    variation = Variation(is_compiler_on=False, calls=calls)
    say("running it again with the compiler off. Its output is not shown.")
    eager, again = runs.run(sandbox, command, variation), None
    if eager.failure:
        say(f"the run with the compiler off {eager.failure}")
    for process in processes:
        if (reference := eager.histories.get(process.name)) is None:
            continue
        comparison = results.compare(process.history(), reference)
        if comparison.difference:
            if again is None:
                say("the results differ. Running it once more with the compiler off, to see whether it repeats itself.")
                again = runs.run(sandbox, command, variation)
            repeat = results.compare(again.histories.get(process.name, History()), reference)
            if repeat.calls <= comparison.calls - comparison.difference.is_gradient or (
                repeat.difference and repeat.difference.call <= comparison.difference.call
            ):
                comparison = results.Comparison(comparison.calls, limit="the program does not repeat itself")
        measured: list[Measured | Resources] = [*reference.of(Measured), *reference.of(Resources)]
        verdict = comparison.difference or Compared(comparison.calls, comparison.limit)
        _append(process.folder, [*(dataclasses.replace(each, is_baseline=True) for each in measured), verdict])


def _append(folder: Path, events: list[Event]) -> None:
    if journal := Journal.reopen(folder, say):
        try:
            for event in events:
                journal.add(event)
        finally:
            journal.close(has_ended=False)
