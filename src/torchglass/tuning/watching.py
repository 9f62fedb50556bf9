"""Runs inside each run of `tune`. It follows the program, keeps some calls, and stops it when it has seen enough."""

from __future__ import annotations

import atexit
import dataclasses
import functools
import multiprocessing
import os
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from types import FrameType
from typing import Any

import torch

from torchglass.dynamo import patches
from torchglass.interrupts import reraise_if_from_signal
from torchglass.profiling.spans import COMPILED, FUNCTION, MODULE, OPTIMIZER, STATEMENTS, Part, Span
from torchglass.recording.recorder import Recorder
from torchglass.trials import surroundings
from torchglass.trials.calls import Observer
from torchglass.trials.channel import Channel
from torchglass.trials.compiled import CompiledFunction
from torchglass.trials.saved_call import SavedCall
from torchglass.trials.serving import Kept
from torchglass.trials.variation import Variation
from torchglass.tuning import naming, serving, steps
from torchglass.tuning.own_compiles import Switch
from torchglass.tuning.protocol import Job
from torchglass.tuning.tracing import Arguments, Signature, Tracer, only_function

_SHAPES_ALWAYS_KEPT, _MOST_SHAPES = 16, 512
_MOST_BYTES, _MOST_SAVING_SECONDS = 2**29, 15
"""Once the kept calls have cost this much, only a sample of a part's further shapes is kept."""
_CALLS_WITHOUT_TENSORS = 20
"""A function that has had this many, and no others, is not looked at again."""
_FEWEST_STEPS, _MOST_STEPS = 8, 2000
_LEAST_SECONDS, _MOST_SECONDS = 4, 20
_SECONDS_BEFORE_TRAINING = 120
_CHECK_SECONDS = 0.05


def attach(recorder: Recorder) -> Observer:
    recorder.stop(None)  # It would add to each compile's time.
    channel = Channel(Path(Variation.of_this_process().folder))
    watcher = Watcher(channel, channel.receive())
    if multiprocessing.parent_process() is None and threading.current_thread() is threading.main_thread():
        watcher.watch()
    return watcher


@dataclasses.dataclass
class Calls:
    """What is kept of one part's calls."""

    function: CompiledFunction
    scopes: list[naming.Scope]
    """The program's frames at the first call."""
    signatures: Counter[Signature] = dataclasses.field(default_factory=Counter)
    early: list[tuple[Signature, Kept]] = dataclasses.field(default_factory=list)
    latest: tuple[Signature, Kept] | None = None
    call_site: naming.Scope | None = None
    """The frame of the program's that made the latest call that was kept, if no library did."""

    @property
    def kept(self) -> list[tuple[Signature, Kept]]:
        return sorted([*self.early, *filter(None, [self.latest])], key=lambda each: each[1].number)


class Watcher(Tracer, Observer):
    def __init__(self, channel: Channel, job: Job) -> None:
        super().__init__()
        self.channel, self.job = channel, job
        self.calls: dict[Part, Calls] = {}
        self.switches: list[Switch] = []
        self.optimizers: list[torch.optim.Optimizer] = []
        self.tracer: Tracer | None = None
        """The one that sees the calls of compiled functions."""
        self._pid, self._thread = os.getpid(), threading.get_ident()
        self._first_calls: dict[Part, float] = {}
        self._versions: int | None = None
        self._last_check = self._last_novelty = self._saving_seconds = 0.0
        self._bytes = 0
        self._noting_optimizers = patches.observed(torch.optim.Optimizer.__init__, self._on_optimizer)

    def watch(self) -> None:
        if self.job.is_confirming:
            os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(self.job.cache)
        self._noting_optimizers.__enter__()
        atexit.register(self._at_exit)
        self.tracer = self
        self.stop_in_forks_and_at_exit()
        self.start()
        self.follow_running_files()

    def _on_optimizer(self, optimizer: torch.optim.Optimizer, *args: object, **kwargs: object) -> None:
        self.optimizers.append(optimizer)
        self._versions = None

    def stand_in(self, function: CompiledFunction) -> Callable[..., Any]:
        with self.untraced(), self.untimed():
            switch = Switch.of(function, self.switches, is_on=self.job.is_confirming)

        def stand_in(*args: Any, **kwargs: Any) -> Any:
            if self.tracer is None or threading.get_ident() != self._thread:
                return switch.active(*args, **kwargs)
            return self._traced_call(switch, args, kwargs)

        patches.skip_code(self._traced_call.__code__)
        return stand_in

    def _traced_call(self, switch: Switch, args: Any, kwargs: Any) -> Any:
        tracer, result, earlier = self.tracer, None, sys.gettrace()
        if tracer is None or earlier is None:
            return switch.active(*args, **kwargs)
        is_closed, span = tracer is self, None
        if tracer.is_listening:
            span = tracer.begin(COMPILED, switch, lambda: switch.name, is_closed)
        if is_closed:
            sys.settrace(None)
            leave_children_alone()
        try:
            if span:
                tracer.called(span, sys._getframe(1), lambda: (args, kwargs))
            result = switch.active(*args, **kwargs)
        finally:
            sys.settrace(earlier)
            if span:
                tracer.end(result)
        return result

    def called(self, span: Span, frame: FrameType, arguments: Callable[[], Arguments]) -> None:
        part = span.part
        is_part_of_a_module = any(each.part.kind == MODULE for each in span.around())
        if part.kind == MODULE and part.calls == 1:
            span.is_closed = False  # The whole loop may be inside it, as in a sampler.
        if is_part_of_a_module and part.calls < steps.FEWEST_CALLS:
            return
        if part.calls > _CALLS_WITHOUT_TENSORS and part.kind == FUNCTION and part not in self.calls:
            return
        with self.untimed():
            try:
                self._keep(span, frame, *arguments())
            except Exception as error:  # Such a call is not tried.
                reraise_if_from_signal(error)

    def _keep(self, span: Span, frame: FrameType, args: Any, kwargs: Any) -> None:
        part = span.part
        signature = Signature((part.subject if part.kind == MODULE else None, args, kwargs))
        if (part.kind == FUNCTION and not signature.tensors) or surroundings.why_not_here():
            return
        if part not in self.calls:
            if (target := self._target(part)) is None:
                return
            function = CompiledFunction(None, None, target, target)  # type: ignore[arg-type]
            self.calls[part] = Calls(function, naming.scopes_from(frame, self.is_users))
            self._first_calls[part] = self.now()
        calls, span.signature = self.calls[part], signature
        calls.signatures[signature] += 1
        times, shapes = calls.signatures[signature], len(calls.signatures)
        has_room = shapes <= _MOST_SHAPES and self._bytes < _MOST_BYTES and self._saving_seconds < _MOST_SAVING_SECONDS
        is_new = times == 1 and (has_room or shapes <= _SHAPES_ALWAYS_KEPT or shapes.bit_count() == 1)
        # A number that changes shows in the second call, and whether that settles it in the third.
        is_early = (is_new or (times <= 3 and shapes <= 2)) and not self.job.is_confirming
        if is_early or part.calls.bit_count() == 1:
            kept = signature, self._save(part, calls.function, args, kwargs)
            calls.early += [kept] if is_early else []
            calls.latest = calls.latest if is_early else kept
            calls.call_site = naming.caller_of(frame, self.is_users, is_own_frame=part.kind == STATEMENTS)
        if times == 1:
            self._last_novelty = self.now()

    def _target(self, part: Part) -> Callable[..., Any] | None:
        subject = part.subject
        if part.kind == FUNCTION:
            return only_function(subject)
        if part.kind == OPTIMIZER:
            return functools.partial(type(subject).step, subject)
        found: Callable[..., Any] = (
            subject.function
            if part.kind == STATEMENTS
            else subject.function.target
            if part.kind == COMPILED
            else subject
        )
        return found

    def _save(self, part: Part, function: CompiledFunction, args: Any, kwargs: Any) -> Kept:
        began = time.perf_counter()
        call = SavedCall(function.target, args, kwargs, str(self.channel.folder))
        if part.kind != OPTIMIZER:
            call.state.forget_large_gradients()
        # All calls can share the weights as the program leaves them, which saves a copy for each.
        weights = (tensor for each, tensor in call.state.tensors if isinstance(each.value, torch.nn.Parameter))
        call.state.memory.forget(weights)
        self._bytes += sum(
            tensor.nbytes for each, tensor in call.state.tensors if not isinstance(each.value, torch.nn.Parameter)
        )
        self._saving_seconds += time.perf_counter() - began
        return Kept(function, part.calls, call, {})

    def end(self, result: object) -> None:
        span = self.current
        super().end(result)
        if span is None:
            return
        if (calls := self.calls.get(span.part)) and not calls.function.differentiated and torch.is_grad_enabled():
            with self.untimed():
                calls.function.watch_backward(result)
        is_due = span.part.calls >= self.job.steps if self.job.steps else span.end - self._last_check > _CHECK_SECONDS
        if self._versions is None and span.part.kind in (MODULE, COMPILED):
            self._versions = self._weight_versions()
        if is_due and not self.job.runs_to_its_end:
            with self.untimed():
                self._last_check, marker = span.end, steps.marker(self.parts.values(), self.calls)
                if marker and self._is_enough(marker):
                    sys.call_tracing(self._finish, (False,))

    def _is_enough(self, marker: Part) -> bool:
        seconds = self.now() - self._first_calls.get(marker, min(self._first_calls.values(), default=self.now()))
        if self._awaits_training(marker) and seconds < _SECONDS_BEFORE_TRAINING:
            return False
        if self.job.steps:
            return marker.calls >= self.job.steps
        if marker.calls < _FEWEST_STEPS or seconds > _MOST_SECONDS:
            return marker.calls >= _FEWEST_STEPS
        if marker.kind in (FUNCTION, STATEMENTS):  # It may only be preparing the data.
            return False
        is_quiet = self.now() - self._last_novelty > seconds / 2
        return marker.calls >= _MOST_STEPS or (seconds > _LEAST_SECONDS and is_quiet)

    def _awaits_training(self, marker: Part) -> bool:
        """Say whether there is an optimizer that has hardly been used, as during a first evaluation."""
        if marker.kind == OPTIMIZER or not self.optimizers:
            return False
        return any(each.kind == OPTIMIZER for each in self.parts.values()) or self._versions == self._weight_versions()

    def _weight_versions(self) -> int:
        groups = (group for each in self.optimizers for group in vars(each).get("param_groups", ()))
        return sum(weight._version for group in groups for weight in group["params"])

    def _at_exit(self) -> None:
        if os.getpid() == self._pid and not hasattr(sys, "last_value"):
            self._finish(has_ended=True)

    def _finish(self, has_ended: bool) -> None:
        self.stop()
        self.tracer, self.is_over = None, True
        self._noting_optimizers.__exit__(None, None, None)
        if (marker := steps.marker(self.parts.values(), self.calls)) and self.channel.claim():
            leave_children_alone()
            serving.serve(self, marker, has_ended)
        while not has_ended:
            time.sleep(60)  # The run is ended from outside.


def leave_children_alone() -> None:
    """Keep torchglass out of the processes that the compiler starts, where it would add to the time."""
    os.environ.pop("TORCHGLASS_DUMP", None)
