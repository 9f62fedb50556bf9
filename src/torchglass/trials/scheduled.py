"""Runs inside the second run of `profile`. It tries the calls of the schedule as the program comes to them."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from torchglass.dump.events import Event
from torchglass.dump.measurements import Tried
from torchglass.dump.text import one_line
from torchglass.dynamo import patches
from torchglass.formats.stacks import Place, nearest_of_user
from torchglass.interrupts import reraise_if_from_signal
from torchglass.profiling.meter import Meter
from torchglass.recording.ending import program_stack
from torchglass.recording.recorder import Recorder
from torchglass.trials import against_eager, schedule, surroundings
from torchglass.trials.calls import Observer
from torchglass.trials.checking import Referee
from torchglass.trials.compiled import CompiledFunction
from torchglass.trials.ending import Marks
from torchglass.trials.ranks import Ranks
from torchglass.trials.saved_call import Made, SavedCall, Spoiled
from torchglass.trials.state import Unrepeatable
from torchglass.trials.uncompiled import OutsideCalls
from torchglass.trials.variation import Variation

_MEETING_SECONDS = 120
_attached = contextlib.ExitStack()


def attach(recorder: Recorder) -> Observer:
    return _Scheduled(recorder, Path(Variation.of_this_process().folder))


class _Scheduled(Observer):
    def __init__(self, recorder: Recorder, folder: Path) -> None:
        self._recorder, self._folder, self._marks = recorder, folder, Marks(folder)
        self._schedule = schedule.read(folder)
        self._due = {place: list(entry.compared) for place, entry in self._schedule.items()}
        self._copying_all: set[Place] = set()
        """The functions that write to large tensors in ways that PyTorch does not see."""
        self._hooks: list[Place | None] = []
        self._hooks_at_first_call: dict[Place, int] = {}
        self._meter = Meter()
        self._outside = OutsideCalls(any(each.has_backward for each in self._schedule.values()))
        _attached.enter_context(self._meter.attached(only_to_trace=True))
        for register in (torch.nn.Module.register_forward_hook, torch.nn.Module.register_forward_pre_hook):
            _attached.enter_context(patches.observed(register, self._on_hook))

    def _on_hook(self, *args: object, **kwargs: object) -> None:
        self._hooks.append(nearest_of_user(program_stack()))

    def has_seen_enough(self, function: CompiledFunction) -> bool:
        return not any(self._due.values())

    def call(self, function: CompiledFunction, number: int, args: Any, kwargs: Any) -> Any:
        with self._outside.in_a_call(number):
            return self._call(function, number, args, kwargs)

    def _call(self, function: CompiledFunction, number: int, args: Any, kwargs: Any) -> Any:
        self._hooks_at_first_call.setdefault(function.place, len(self._hooks))
        if (due := self._due.get(function.place)) and due[0] <= number:
            self._add(self._outside.so_far())
            try:
                self._try(function, number, due.pop(0), args, kwargs)
            except Made as made:
                sys.stdout.write(made.printed)
                return made.result
            if not any(self._due.values()):
                self._marks.wait_to_be_killed()
        result = function.wrapper(*args, **kwargs)
        if due and self._schedule[function.place].has_backward:
            function.watch_backward(result)
        return result

    def _try(self, function: CompiledFunction, number: int, scheduled: int, args: Any, kwargs: Any) -> None:
        place, entry = function.place, self._schedule[function.place]
        if reason := surroundings.why_not_here():
            self._add([Tried(place, number, limit=reason)])
            return
        ranks = Ranks.meeting_at(f"{place} {number}", _MEETING_SECONDS if entry.is_on_all_ranks else 0)
        try:
            with self._marks.trying(place, number):
                call = SavedCall(function.target, args, kwargs, str(self._folder))
                call.ranks, call.differentiated = ranks, function.differentiated if entry.has_backward else ()
                if place in self._copying_all:
                    call.state.memory.copy_all()
                seconds = entry.seconds if scheduled in entry.timed else 0
                hook = next(iter(self._hooks[self._hooks_at_first_call[place] :]), None)
                self._add(against_eager.events_of(Referee(call), function, number, seconds, self._meter, hook))
        except Unrepeatable as reason:
            if isinstance(reason, Spoiled) and place not in self._copying_all and self._due[place]:
                self._copying_all.add(place)
                return
            self._due[place].clear()
            self._add([Tried(place, number, limit=str(reason))])
            if isinstance(reason, Made):
                raise
        except Exception as error:
            reraise_if_from_signal(error)
            self._due[place].clear()
            self._add([Tried(place, number, limit=one_line(f"its trial raised {type(error).__name__}: {error}", 200))])

    def _add(self, events: Sequence[Event]) -> None:
        for event in events:
            if journal := self._recorder.journal():
                journal.add(event)
