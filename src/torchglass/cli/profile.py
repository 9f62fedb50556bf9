"""`torchglass profile`."""

from __future__ import annotations

import contextlib
import sys
import time
from pathlib import Path

import click

from torchglass.cli import experiments, process, programs, terminal
from torchglass.containment.sandbox import Sandbox, ended_with_us
from torchglass.diagnosis.run import diagnose
from torchglass.diagnosis.run_time_text import of_the_time_outside
from torchglass.dump.measurements import Measured, Uncompiled
from torchglass.dump.processes import RecordedProcess
from torchglass.messages import say
from torchglass.recording import launch
from torchglass.recording.options import Options
from torchglass.trials import runs
from torchglass.trials.second_run import add_trials
from torchglass.trials.variation import Variation


@click.command(cls=programs.AnyProgramCommand)
@programs.output_option
@experiments.calls_option
@click.option("--no-eager", is_flag=True, help="Only measure. Do not run the program again to compare it with eager.")
@experiments.allow_writes_option
def profile(output: str, calls: int | None, no_eager: bool, allow_writes: bool, program: list[str]) -> None:
    """Compare compiled code with eager, in speed and results.

    It also shows which lines take the time. The program runs twice. The first run is a normal one, and writes its files
    as usual, unless you pass --calls. The second run repeats some calls with and without the compiler, and whatever it
    writes to files is discarded. The exit status is that of the first run.
    """
    command = programs.command_for(program, "profile")
    experiments.require_recent_torch()
    is_contained = calls is not None or not no_eager
    with experiments.sandbox_for(command, allow_writes) if is_contained else contextlib.nullcontext() as sandbox:
        status = _Profile(command, sandbox, calls, no_eager).run(output)
    process.exit_like(status)


class _Profile:
    def __init__(self, command: list[str], sandbox: Sandbox | None, calls: int | None, no_eager: bool) -> None:
        self._command, self._sandbox, self._calls, self._no_eager = command, sandbox, calls, no_eager
        self._began = time.time()

    def run(self, output: str) -> int:
        return programs.record(self._command, output, self._start, self._compare)

    def _start(self, root: Path, run: str) -> process.Ended:
        options = Options(profile=True)
        if self._sandbox is None or self._calls is None:
            with ended_with_us() as variables:
                return process.run(self._command, launch.environment(root, run, options) | variables)
        experiments.announce(self._sandbox, "a run that --calls cuts short")
        alias = self._sandbox.scratch / "dump"
        environment, variation = launch.environment(alias, run, options), Variation(calls=self._calls)
        with runs.started(self._sandbox, self._command, environment, variation, {alias: root}) as running:
            ending = running.wait()
        return process.Ended(0, (ending and ending.status) or 0)

    def _compare(self, processes: list[RecordedProcess], ended: process.Ended) -> None:
        if not any(each.history().of(Measured) for each in processes):
            say(
                "no compiled function was called, so there is nothing to compare. `torchglass tune` shows where the "
                "time goes, and finds the best place to compile."
                if ended.status >= 0
                else "the program was killed before it could write its measurements."
            )
            return
        try:
            if self._sandbox and not self._no_eager and ended.status >= 0 and not ended.was_asked_to_end:
                say("running it again, with its output hidden, to compare some of its calls with eager.")
                if self._calls is None:
                    experiments.announce(self._sandbox, "that run")
                process.heed_signals()
                add_trials(self._sandbox, self._command, processes, self._began, time.time() - self._began)
        finally:
            print()
            terminal.show_run_time(diagnose(processes).run_time)
            for event in [event for each in processes for event in each.history().of(Uncompiled)][:1]:
                for sentence in of_the_time_outside(event.parts):
                    terminal.say(sentence)
            sys.stdout.flush()
