"""Runs the program for `fix`, with or without edits, and asks a run to try further edits on the calls that it kept."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import pickle
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from torchglass.containment.sandbox import Sandbox
from torchglass.dump.measurements import Measured
from torchglass.fixing import probes, rebasing
from torchglass.fixing.files import Files, Texts, text_of
from torchglass.messages import say
from torchglass.recording.options import Options
from torchglass.rules.edits import Declare, Edit, PassToCompile
from torchglass.trials import runs
from torchglass.trials.channel import Channel
from torchglass.trials.requests import Answer, Request
from torchglass.trials.runs import Ending, HiddenRun, Outcome
from torchglass.trials.variation import Variation

_TIMING_SECONDS = 0.4
EXTRA_SECONDS = 300
"""What a trial gets beyond five times the original's run. It may have to compile what that found in a cache."""


@dataclass(frozen=True)
class Evidence:
    """What is known of one version of the program."""

    outcome: Outcome
    """Of a whole run, or of making the kept calls again."""
    answer: Answer = field(default_factory=Answer)
    """Its calls against the original's in eager mode, from the same state."""
    across: Answer = field(default_factory=Answer)
    """Its first results against those of the reference run."""


class Program:
    def __init__(
        self, sandbox: Sandbox, command: Sequence[str], files: Files, calls: int | None, extra_seconds: float
    ) -> None:
        self.files = files
        self._sandbox, self._command, self._extra_seconds = sandbox, command, extra_seconds
        self.calls = calls
        self.runs = 0
        self._patience: float | None = None
        self._reference = ""

    @contextlib.contextmanager
    def started(
        self, how: str, texts: Texts, is_compiler_on: bool = True, is_reference: bool = False
    ) -> Iterator[Session]:
        """Run the program until it ends or offers its calls."""
        self.runs += 1
        say(f"run {self.runs}: {how}")
        folder, is_first = runs.new_folder(self._sandbox), self.runs == 1
        variation = Variation(
            is_compiler_on,
            is_seeded=True,
            calls=self.calls,
            ends_when_quiet=is_first,
            sources=_copies(texts, folder),
            module="torchglass.trials.keeping",
            folder=str(folder),
            earlier="" if is_reference else self._reference,
        )
        self._reference = str(folder) if is_reference else self._reference
        with contextlib.ExitStack() as running:
            while True:
                run = running.enter_context(runs.hidden(self._sandbox, self._command, variation, Options(profile=True)))
                run.wait(self._patience, until=(channel := Channel(folder)).has_message)
                has_failed = channel.receive() if channel.has_message() else None
                if not runs.should_start_again(self._sandbox, run.outcome(bool(has_failed))):
                    break
                running.close()
                shutil.rmtree(folder)
                folder.mkdir()
                _copies(texts, folder)
            self._patience = self._patience or self._extra_seconds + 5 * run.outcome().ending.seconds
            yield Session(self._sandbox, self.files, run, channel, has_failed, self._patience)
        if is_first and self.calls is None and run.outcome().ending.is_cut_short:
            measured = (each for history in run.outcome().histories.values() for each in history.of(Measured))
            self.calls = max((each.calls for each in measured), default=None)

    def run(
        self, how: str, texts: Texts, is_compiler_on: bool = True, is_reference: bool = False, makes_up: bool = False
    ) -> Evidence:
        with self.started(how, texts, is_compiler_on, is_reference) as session:
            answer = (
                session.check(texts if makes_up else None) if session.is_open and not session.has_failed else Answer()
            )
            return session.finish(answer)


class Session:
    """One run, which may be waiting for requests."""

    def __init__(
        self, sandbox: Sandbox, files: Files, run: HiddenRun, channel: Channel, has_failed: bool | None, patience: float
    ) -> None:
        """`has_failed` says whether an exception ended the program. It is None if the run has not offered its calls."""
        self._sandbox, self._run, self._channel, self._patience = sandbox, run, channel, patience
        self._files = files
        self.has_failed = bool(has_failed)
        self.so_far = run.outcome(int(self.has_failed))
        self._death: Outcome | None = None
        self._is_served = has_failed is not None

    @property
    def is_open(self) -> bool:
        return self._is_served and self._death is None

    def check(self, patched: Texts | None = None) -> Answer:
        """Compare and time the program's calls as they are. If it is a patched one, try made-up inputs too."""
        request = Request(_TIMING_SECONDS)
        return self._ask(request if patched is None else self._with_probes(request, patched))

    def _with_probes(self, request: Request, texts: Texts) -> Request:
        copies, branches = probes.of(self._files, texts)
        return dataclasses.replace(request, probes=_copies(copies, runs.new_folder(self._sandbox)), branches=branches)

    def attempt(self, edits: Sequence[Edit], texts: Texts) -> Evidence:
        folder, arguments = runs.new_folder(self._sandbox), []
        for edit in edits:
            file = os.path.realpath(edit.file)
            for change in (each for each in edit.changes if isinstance(each, PassToCompile)):
                first, last = (
                    rebasing.line_in(text_of(self._files.original(file)), edit.source, at[0])
                    for at in (change.anchor.start, change.anchor.end)
                )
                arguments.append((file, first, last, change.text))
        statements = [each.text for edit in edits for each in edit.changes if isinstance(each, Declare)]
        request = Request(
            dump=str(folder / "dump"), sources=_copies(texts, folder), statements=statements, arguments=arguments
        )
        request = self._with_probes(request, texts) if can_change_results(edits) else request
        answer = self._ask(request)
        outcome = Outcome(folder / "dump", Ending(int(bool(answer.error)), 0), errors=answer.error or "")
        return Evidence(dataclasses.replace(self._death, dump=outcome.dump) if self._death else outcome, answer)

    def finish(self, answer: Answer) -> Evidence:
        """Let the run end, and return all that it showed."""
        if self.is_open:
            self._channel.send(Request(is_last=True))
            self._run.wait(self._patience)
        across = Answer()
        for file in sorted(self._channel.folder.glob("*.across")):
            each = pickle.loads(file.read_bytes())  # Our own run wrote it.
            across.add([*each.tried, *each.differences])
        return Evidence(self.so_far if self._death else self._run.outcome(), answer, across)

    def _ask(self, request: Request) -> Answer:
        self._channel.send(request)
        if self._run.wait(self._patience, until=self._channel.has_answer):
            self._death = self._run.outcome()
            return Answer(error=f"its trial {self._death.failure or 'ended the process'}")
        answer: Answer = self._channel.receive()
        return answer


def can_change_results(edits: Sequence[Edit]) -> bool:
    """Say whether made-up inputs could show anything. A safe setting leaves the program's own code as it is."""
    return any(
        edit.caveat or not all(isinstance(each, Declare | PassToCompile) for each in edit.changes) for edit in edits
    )


def _copies(texts: Texts, folder: Path) -> dict[str, str]:
    copies = {file: folder / f"{number}.py" for number, file in enumerate(texts)}
    for file, copy in copies.items():
        copy.write_bytes(texts[file])
    return {file: str(copy) for file, copy in copies.items()}
