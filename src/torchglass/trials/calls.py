"""Wraps what `torch.compile` returns, to count the outermost calls and to hand each to an observer."""

from __future__ import annotations

import contextlib
import functools
import os
import threading
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

import torch

from torchglass.dynamo import patches, wrappers
from torchglass.dynamo.private import find
from torchglass.formats.stacks import Place
from torchglass.recording.ending import program_stack
from torchglass.recording.recorder import Recorder
from torchglass.trials.compiled import CompiledFunction
from torchglass.trials.ending import Marks
from torchglass.trials.variation import Variation

_set_eval_frame = find("_C:_dynamo.eval_frame.set_eval_frame")


class Observer:
    """Makes the program's calls. This one makes them as they are."""

    is_over = False
    """Whether the program is over, so that any further call is the observer's own."""

    def stand_in(self, function: CompiledFunction) -> Callable[..., Any] | None:
        """Return what the program is to call in place of a new wrapper, to take over all of its calls."""
        return None

    def call(self, function: CompiledFunction, number: int, args: Any, kwargs: Any) -> Any:
        """`number` counts the calls of all wrappers of the function, from 1."""
        return function.wrapper(*args, **kwargs)

    def has_seen_enough(self, function: CompiledFunction) -> bool:
        """Say whether to end the run in place of a function's next call."""
        return False

    def before_the_end(self) -> None:
        """Do what remains to be done before the run is cut short."""


class _Thread(threading.local):
    is_in_a_call = False


class CallWatcher:
    def __init__(self, variation: Variation, recorder: Recorder, observer: Observer) -> None:
        self._variation, self._recorder, self._observer = variation, recorder, observer
        self._marks = Marks(Path(variation.folder))
        self._calls: Counter[Place] = Counter()
        self._pid: int | None = None
        self._thread = _Thread()
        self._attached = contextlib.ExitStack()

    def attach(self) -> None:
        """Attach for the rest of the process."""
        self._attached.enter_context(patches.around(wrappers.CONTEXT, "__call__", self._wrap))

    def _wrap(self, make: Callable[..., Any], context: Any, target: Any) -> Any:
        compiled = make(context, target)
        # For a module, PyTorch comes here again with its `__call__`.
        if isinstance(target, torch.nn.Module | type) or not wrappers.is_compiling_context(context):
            return compiled
        if not wrappers.is_asked_for(or_copied=True) or (place := wrappers.place_of(target)) is None:
            return compiled
        if self._observer.is_over:
            return compiled
        inner = compiled if self._variation.is_compiler_on else target
        function = CompiledFunction(place, context, target, inner, program_stack())
        stand_in = self._observer.stand_in(function)

        @functools.wraps(compiled)
        def watched(*args: Any, **kwargs: Any) -> Any:
            _set_eval_frame(callback := _set_eval_frame(None))
            if callback or self._thread.is_in_a_call or self._observer.is_over:  # It is a part of another call.
                return inner(*args, **kwargs)
            return self._call(function, args, kwargs)

        result: Any = functools.wraps(compiled)(stand_in) if stand_in else watched
        patches.skip_code(result.__code__)
        vars(result).update(vars(compiled), _torchdynamo_wrapper_id=id(result))  # `wraps` has changed `__wrapped__`.
        return result

    def _call(self, function: CompiledFunction, args: Any, kwargs: Any) -> Any:
        if self._pid != os.getpid():
            self._pid = os.getpid()
            self._marks.join()
        self._thread.is_in_a_call = True
        try:
            if self._calls[function.place] == self._variation.calls or self._observer.has_seen_enough(function):
                self._end()
            self._calls[function.place] += 1
            return self._observer.call(function, self._calls[function.place], args, kwargs)
        finally:
            self._thread.is_in_a_call = False

    def _end(self) -> NoReturn:
        self._recorder.close(None)
        self._observer.before_the_end()
        self._marks.wait_to_be_killed()
