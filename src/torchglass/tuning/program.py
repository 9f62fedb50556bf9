"""Runs the program for `tune`, asks its process for trials, and starts it again after one has ended it."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from torchglass.containment.sandbox import Sandbox
from torchglass.messages import say
from torchglass.trials import runs
from torchglass.trials.channel import Channel
from torchglass.trials.variation import Variation
from torchglass.tuning.protocol import Confirmation, FirstCompile, Job, Measurement, Survey, Trial

_EXTRA_SECONDS = 60


class Untunable(Exception):
    """The message says why."""


class OutOfTime(Exception):
    """The time that the user has allowed is over."""


class _NoAnswer(Exception):
    def __init__(self, outcome: runs.Outcome) -> None:
        self.outcome = outcome


class _Conversation:
    def __init__(self, run: runs.HiddenRun, channel: Channel) -> None:
        self._run, self._channel = run, channel

    def answer(self, patience: float) -> Any:
        self._run.wait(patience, until=self._channel.has_message)
        if not self._channel.has_message():
            raise _NoAnswer(self._run.outcome())
        return self._channel.receive()

    def ask(self, request: object, patience: float) -> Any:
        self._channel.send(request)
        return self.answer(patience)

    def outcome(self, patience: float) -> runs.Outcome:
        self._run.wait(patience)
        return self._run.outcome()


class Program:
    def __init__(self, sandbox: Sandbox, command: Sequence[str], steps: int | None, deadline: float) -> None:
        """`deadline` is on the scale of `time.monotonic`."""
        self._sandbox, self._command, self._steps, self._deadline = sandbox, command, steps, deadline
        self._cache = sandbox.scratch / "compile_cache"
        self._cache.mkdir()
        self._running = contextlib.ExitStack()
        self._conversation: _Conversation | None = None
        self._has_compiled, self._runs_to_its_end = False, False
        self._seconds_to_start = 0.0
        self.first_compile = FirstCompile()

    @property
    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def end(self) -> None:
        self._conversation, self._has_compiled = None, False
        self._running.close()

    def survey(self) -> Survey:
        """Start the program eagerly, and let it run until it has shown its step."""
        began = time.monotonic()
        job = Job(self._cache, self._steps, self._runs_to_its_end)
        self._conversation = self._running.enter_context(self._started(job, {}))
        try:
            survey: Survey = self._conversation.answer(self.seconds_left)
        except _NoAnswer as silence:
            self.end()
            if runs.should_start_again(self._sandbox, silence.outcome):
                return self.survey()
            if silence.outcome.ending.status is None:
                raise OutOfTime from None
            if failure := silence.outcome.failure:
                raise Untunable(f"without the compiler, the program {failure}") from None
            raise Untunable(
                "the program has no repeated step, so there is nothing to tune. A step is a call of a module, of a "
                "function or of a loop's body. It must work on tensors, and run at least 3 times on the main thread"
            ) from None
        if survey.refusal:
            raise Untunable(survey.refusal)
        self._steps, self._runs_to_its_end = survey.steps, survey.has_ended
        self._seconds_to_start = time.monotonic() - began
        return survey

    def prepare(self) -> None:
        """Have a process ready that has paid for its first compile."""
        if self._conversation is None:
            say("starting the program again.")
            self.survey()
        if self._conversation and not self._has_compiled:
            try:
                paid = self._conversation.ask(self.first_compile, self.seconds_left)
            except _NoAnswer as silence:
                if silence.outcome.ending.status is None:
                    raise OutOfTime from None
                raise Untunable(f"when it compiled a small function, the program {silence.outcome.failure}") from None
            self._has_compiled, self.first_compile = True, self.first_compile if self.first_compile.cold else paid

    def measure(self, trial: Trial) -> Measurement:
        self.prepare()
        assert self._conversation
        # The process gives up a long compile by itself. This limit is for native code that never returns.
        patience = min(self.seconds_left, 2 * trial.patience + 5 * self._seconds_to_start)
        try:
            measurement: Measurement = self._conversation.ask(trial, patience)
        except _NoAnswer as silence:
            self.end()
            if self.seconds_left <= 0:
                raise OutOfTime from None
            return Measurement(problem=f"its trial {silence.outcome.failure or 'ended the program'}")
        if measurement.problem and "CUDA error" in measurement.problem:  # Every later kernel would fail too.
            self.end()
        return measurement

    def confirm(self, texts: Mapping[str, bytes], compares: bool, compile_seconds: float) -> Confirmation:
        """Run the patched program as far as the survey went."""
        self.end()
        folder = runs.new_folder(self._sandbox)
        copies = {file: str(folder / f"{number}.py") for number, file in enumerate(texts)}
        for file, copy in copies.items():
            Path(copy).write_bytes(texts[file])
        job = Job(self._cache, self._steps, self._runs_to_its_end, is_confirming=True, compares=compares)
        patience = _EXTRA_SECONDS + 5 * (self._seconds_to_start + compile_seconds)
        with self._started(job, copies) as conversation:
            try:
                confirmation: Confirmation = conversation.answer(patience)
                # `sys.exit(1)` runs the handler that answers, so the status has to tell.
                failure = conversation.outcome(patience).failure if self._runs_to_its_end else None
            except _NoAnswer as silence:
                failure = silence.outcome.failure or "made no repeated step"
        return Confirmation(0, 0, problem=f"the patched program {failure}") if failure else confirmation

    @contextlib.contextmanager
    def _started(self, job: Job, sources: dict[str, str]) -> Iterator[_Conversation]:
        channel = Channel(runs.new_folder(self._sandbox))
        channel.send(job)
        variation = Variation(
            is_seeded=True,
            sources=sources,
            module="torchglass.tuning.watching",
            imports_dynamo=True,
            folder=str(channel.folder),
        )
        with runs.hidden(self._sandbox, self._command, variation) as run:
            yield _Conversation(run, channel)
