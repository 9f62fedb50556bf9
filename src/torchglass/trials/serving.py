"""Tries changes to the program on the calls that a process has kept, without starting the program again."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import gc
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import torch

from torchglass.dump.measurements import Tried
from torchglass.dump.text import one_line
from torchglass.dynamo.private import find
from torchglass.recording.options import Options
from torchglass.recording.recorder import Recorder
from torchglass.recording.runs import run_id
from torchglass.trials import against_eager, settings, sources, surroundings
from torchglass.trials.channel import Channel
from torchglass.trials.checking import Referee
from torchglass.trials.code_swap import CannotSwap, CodeSwap
from torchglass.trials.compiled import CompiledFunction
from torchglass.trials.made_up import Inventor
from torchglass.trials.requests import Answer, Request
from torchglass.trials.saved_call import Candidate, SavedCall
from torchglass.trials.state import Unrepeatable


class Kept(NamedTuple):
    function: CompiledFunction
    number: int
    call: SavedCall
    """Its large tensors are not copied, so trials see those as the program left them."""
    settings: settings.Settings

    def anew(self) -> SavedCall:
        self.call.state.restore()
        with self.call.modes.entered():
            call = SavedCall(self.call.target, self.call.args, self.call.kwargs, self.call.store.folder)
        call.differentiated = self.function.differentiated or ()
        return call


class Server:
    def __init__(self, kept: list[Kept], running: Mapping[str, str], channel: Channel) -> None:
        """`running` has the patched copies that the process runs, by the real paths of their files."""
        self._kept, self._running, self._channel = kept, running, channel
        self._settings = settings.present()

    def serve(self) -> None:
        find("_inductor.config").compile_threads = 1  # At exit, its pool takes no more work.
        gc.collect()  # If the program has reset Dynamo, `CodeSwap` cannot tell Dynamo's dead functions from real ones.
        while not (request := self._channel.receive()).is_last:
            try:
                with surroundings.silenced():
                    answer = self._try(request) if request.dump else self._check(request)
            except CannotSwap as reason:
                untried = [Tried(each.function.place, each.number, limit=str(reason)) for each in self._kept]
                answer = Answer(untried, needs_a_run=True)
            self._channel.send(answer)

    def _check(self, request: Request) -> Answer:
        """Judge the program as it runs."""
        original = CodeSwap({file: (copy, file) for file, copy in self._running.items()})
        answer = self._compared(self._kept, original.applied, request.seconds)
        probed = CodeSwap({file: (self._running[file], copy) for file, copy in (request.probes or {}).items()})
        return self._with_made_up(answer, self._kept, probed, request)

    def _try(self, request: Request) -> Answer:
        swap = CodeSwap({file: (file, copy) for file, copy in request.sources.items()})
        probed = CodeSwap({file: (file, copy) for file, copy in (request.probes or {}).items()})
        with swap.applied(), sources.shown(request.sources), settings.applied({}):
            torch._dynamo.reset()
            exec("\n".join(request.statements), {"torch": torch})
            _import_in(request.sources, request.statements)
            kept = self._with_arguments(request)
            if error := self._compile(kept, Path(request.dump), swap):
                return Answer(error=error)
            answer = self._compared(kept, functools.partial(swap.applied, is_other=False), request.seconds)
            return self._with_made_up(answer, kept, probed, request)

    def _with_made_up(self, answer: Answer, kept: list[Kept], probed: CodeSwap, request: Request) -> Answer:
        """Add to an answer what comes of inputs that are made from the first call of each function."""
        if request.probes is None or answer.error or answer.differences:
            return answer

        @contextlib.contextmanager
        def original() -> Iterator[None]:
            with probed.applied(), surroundings.compiler_off():
                yield

        branches = request.branches
        inventor, compared = Inventor(branches, original), {each.function for each in answer.tried if each.is_compared}
        firsts = {each.function.place: each for each in reversed(kept) if each.function.place in compared}
        for each in self._channel.counted(list(firsts.values()), "making up inputs for function"):
            with self._settings_of(each):
                answer.made_up += inventor.results(each.function, each.call)
        for number, branch in enumerate(branches):
            answer.sides[branch.place] = sorted(outcome for index, outcome in inventor.sides if index == number)
        return answer

    def _with_arguments(self, request: Request) -> list[Kept]:
        changed = {each.function: each.function for each in self._kept}
        for file, first, last, keyword in request.arguments:
            calls = {function: function.stack[-1] for function in changed if function.stack}
            there = [
                each for each, at in calls.items() if os.path.realpath(at.file) == file and first <= at.line <= last
            ]
            if not there:
                raise CannotSwap("none of the saved calls comes from that torch.compile")
            for function in there:
                changed[function] = changed[function].with_options(eval(f"dict({keyword})"))
        return [each._replace(function=changed[each.function]) for each in self._kept]

    def _compile(self, kept: list[Kept], dump: Path, swap: CodeSwap) -> str | None:
        """Make each call once, with a recording. Returns what one of them raised."""
        recorder, error = Recorder(dump, run_id(), Options()), None
        recorder.claim_folder()
        recorder.start()
        try:
            for each in self._channel.counted(kept, "compiling call"):
                function, call = each.function, each.call
                stack = tuple(dataclasses.replace(at, line=swap.line(at.file, at.line)) for at in function.stack)
                recorder.note_wrapper(function.context, function.target, stack)
                call.state.restore()
                with self._settings_of(each), call.modes.entered():
                    function.wrapper(*call.args, **call.kwargs)
        except Exception as raised:
            error = raised
        recorder.stop(error)
        return one_line(f"{type(error).__name__}: {error}", 200) if error else None

    def _compared(
        self, kept: list[Kept], as_original: Callable[[], contextlib.AbstractContextManager[None]], seconds: float
    ) -> Answer:
        @contextlib.contextmanager
        def eagerly() -> Iterator[None]:
            with as_original(), surroundings.compiler_off():
                yield

        answer, last = Answer(), {each.function.place: each for each in kept}
        for each in self._channel.counted(list(kept), "comparing call"):
            share = seconds / len(last) if last[each.function.place] is each else 0
            try:
                with self._settings_of(each):
                    referee = Referee(each.anew(), Candidate(each.call.target, eagerly))
                    if referee.error:
                        raise Unrepeatable(f"without the compiler it raises {referee.error}")
                    answer.add(against_eager.events_of(referee, each.function, each.number, share))
                    answer.error = answer.error or referee.candidates_error
            except Unrepeatable as reason:
                self._kept = [other for other in self._kept if other.call is not each.call]
                answer.add([Tried(each.function.place, each.number, limit=str(reason))])
        return answer

    def _settings_of(self, kept: Kept) -> contextlib.AbstractContextManager[None]:
        """Put in force what the program had set for that call alone."""
        return settings.applied(settings.changed(self._settings, kept.settings))


def _import_in(files: Mapping[str, str], statements: list[str]) -> None:
    """Do what the imports do that edits add to these files."""
    imported: dict[str, object] = {}
    exec("\n".join(each for each in statements if each.startswith("import ")), {}, imported)
    for module in list(sys.modules.values()):
        if isinstance(file := getattr(module, "__dict__", {}).get("__file__"), str) and os.path.realpath(file) in files:
            vars(module).update(imported | vars(module))
