"""Wraps what `torch.compile` returns in an experiment, to time each call and to keep a digest of its result."""

from __future__ import annotations

import contextlib
import functools
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from torchglass.dump.events import Event
from torchglass.dump.measurements import Returned
from torchglass.dynamo import patches, wrappers
from torchglass.dynamo.private import find
from torchglass.experiments import digests
from torchglass.experiments.ending import Marks
from torchglass.experiments.variation import Variation
from torchglass.formats.stacks import Place, nearest_of_user
from torchglass.profiling import autograd, clock
from torchglass.profiling.meter import Meter
from torchglass.profiling.tally import Call, Tally
from torchglass.recording.ending import program_stack
from torchglass.recording.recorder import Recorder

_FIRST_DIGESTED = 32
"""After these calls, only the powers of two are."""
_FIRST_WITH_GRADIENTS = 3
_set_eval_frame = find("_C:_dynamo.eval_frame.set_eval_frame")


class CallWatcher:
    def __init__(self, variation: Variation, recorder: Recorder) -> None:
        self._variation = variation
        self._recorder = recorder
        self._marks = Marks(Path(variation.marks))
        self._meter = Meter(recorder.compile_labelled, variation.is_compiler_on)
        self._returned: list[Event] = []
        self._hooks: list[Place | None] = []
        self._hooks_at_first_call: dict[Place, int] = {}
        self._attached = contextlib.ExitStack()

    def attach(self) -> None:
        """Attach for the rest of the process."""
        self._recorder.at_end += [self._meter.events, lambda: self._returned]
        self._attached.enter_context(self._meter.attached())
        self._attached.enter_context(patches.around(wrappers.CONTEXT, "__call__", self._wrap))
        for register in (torch.nn.Module.register_forward_hook, torch.nn.Module.register_forward_pre_hook):
            self._attached.enter_context(patches.observed(register, self._on_hook))

    def _on_hook(self, *args: object, **kwargs: object) -> None:
        self._hooks.append(nearest_of_user(program_stack()))

    def _wrap(self, make: Callable[..., Any], context: Any, target: Any) -> Any:
        compiled = make(context, target)
        # For a module, PyTorch comes here again with its `__call__`.
        if isinstance(target, torch.nn.Module | type) or not wrappers.is_compiling_context(context):
            return compiled
        if not wrappers.is_asked_for(or_copied=True) or (place := wrappers.place_of(target)) is None:
            return compiled
        inner, tally = compiled if self._variation.is_compiler_on else target, self._meter.tally(place)

        @functools.wraps(compiled)
        def watched(*args: Any, **kwargs: Any) -> Any:
            callback = _set_eval_frame(None)
            try:
                # With Dynamo on, this call is a part of another.
                call, random = self._enter(tally) if not callback else (None, [])
            finally:
                _set_eval_frame(callback)
            if call is None:
                return inner(*args, **kwargs)
            try:
                result = inner(*args, **kwargs)
            except BaseException:
                self._meter.leave(call, has_raised=True)
                raise
            self._meter.leave(call, (args, kwargs), result)
            if random:
                self._digest(call, result, random)
            return result

        patches.skip_code(watched.__code__)  # type: ignore[attr-defined]
        vars(watched)["_torchdynamo_wrapper_id"] = id(watched)
        return watched

    def _enter(self, tally: Tally) -> tuple[Call | None, list[torch.Tensor]]:
        """Begin a call. The states of the random generators come with it if its result is to be digested."""
        if tally.calls == self._variation.calls:
            self._recorder.close(None)
            self._marks.wait_to_be_killed()
        if self._variation.marks and not tally.calls:
            self._marks.join()
        number = tally.calls + 1
        self._hooks_at_first_call.setdefault(tally.function, len(self._hooks))
        random = _random_states() if number <= _FIRST_DIGESTED or number.bit_count() == 1 else []
        return self._meter.enter(tally), random

    def _digest(self, call: Call, result: object, random: list[torch.Tensor]) -> None:
        start, function, number = time.perf_counter(), call.tally.function, call.tally.calls
        draws = not all(map(torch.equal, random, _random_states()))
        is_autocast = any(map(torch.is_autocast_enabled, ("cpu", "cuda")))
        hook = next(iter(self._hooks[self._hooks_at_first_call[function] :]), None)
        event = functools.partial(Returned, function, number, draws=draws, is_autocast=is_autocast, late_hook=hook)
        with self._recorder.shielded(None, "the digest of a result"), torch._C.DisableTorchFunction():
            self._returned.append(event(digests.of_result(result)))
            if number <= _FIRST_WITH_GRADIENTS and (outputs := autograd.grad_nodes(result)):
                parameters = [node.variable for node in autograd.reachable(outputs) if hasattr(node, "variable")]

                def at_end() -> None:
                    self._returned.append(event(digests.of_gradients(parameters), is_gradient=True))

                once = functools.cache(lambda: autograd.after_backward(at_end))
                for node in outputs:
                    node.register_prehook(lambda gradients: once())
        self._meter.excluded_seconds += time.perf_counter() - start


def _random_states() -> list[torch.Tensor]:
    return [torch.get_rng_state(), *([torch.cuda.get_rng_state()] if clock.uses_device() else [])]
