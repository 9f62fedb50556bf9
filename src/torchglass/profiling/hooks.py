"""Attaches a meter to the wrappers of `torch.compile` through their own hooks, which adds no frame to a traceback."""

from __future__ import annotations

import contextlib
import functools
import gc
import sys
import traceback
import weakref
from collections.abc import Callable, Iterator, Mapping
from types import FrameType
from typing import Any

from torchglass.dynamo import cache, wrappers
from torchglass.dynamo.private import find
from torchglass.profiling.meter import Meter
from torchglass.profiling.tally import Call, Tally


@contextlib.contextmanager
def measuring(meter: Meter) -> Iterator[None]:
    tallies: dict[int, tuple[weakref.ref[Any], Tally | None]] = {}

    def on_enter() -> Callable[[], object]:
        frame = _wrapper_frame(sys._getframe(1))
        target = frame.f_locals.get("fn")
        if (outer := meter.running) and not _is_nested(frame):
            meter.leave(outer, has_raised=True)  # A signal's exception has kept the wrapper from saying that it ended.
        if (known := tallies.get(id(target))) is None or known[0]() is not target:
            place = wrappers.place_of(target)
            known = tallies[id(target)] = weakref.ref(target), meter.tally(place) if place else None
        if known[1] is None or (call := meter.enter(known[1])) is None:
            return tuple
        return functools.partial(on_exit, call) if call.start else functools.partial(meter.leave, call)

    def on_exit(call: Call) -> None:
        scope = sys._getframe(1).f_locals
        has_raised = scope.get("call_succeeded") is False
        meter.leave(call, (scope.get("args"), scope.get("kwargs")), scope.get("result"), has_raised)

    # Some releases call the hooks on the way out with Dynamo still on.
    for hook in (on_enter, on_exit, Meter.leave):
        cache.hide_from_dynamo(hook.__code__)
    with entering_each_call(on_enter):
        yield


def wrapper_scope() -> Mapping[str, Any]:
    """Return the variables of the wrapper, in a hook that it is calling."""
    return _wrapper_frame(sys._getframe(2)).f_locals


def _wrapper_frame(caller: FrameType) -> FrameType:
    return caller.f_back if caller.f_code.co_name == "<listcomp>" and caller.f_back else caller


def _is_nested(wrapper: FrameType) -> bool:
    return any(frame is not wrapper and frame.f_code is wrapper.f_code for frame, _ in traceback.walk_stack(wrapper))


@contextlib.contextmanager
def entering_each_call(on_enter: Callable[[], Callable[[], object]]) -> Iterator[None]:
    """Have each wrapper call `on_enter` before its function, and afterwards what that returned."""
    hooked: weakref.WeakSet[Any] = weakref.WeakSet()

    def attach(context: Any) -> None:
        if context not in hooked:
            hooked.add(context)
            context.enter_exit_hooks = [*context.enter_exit_hooks, on_enter]

    for referrer in gc.get_referrers(find("_dynamo.eval_frame:OptimizeContext")):
        if wrappers.is_compiling_context(referrer):
            attach(referrer)
    try:
        with wrappers.observing_new(lambda context, target: attach(context) if wrappers.is_asked_for() else None):
            yield
    finally:
        for context in hooked:
            context.enter_exit_hooks = [hook for hook in context.enter_exit_hooks if hook is not on_enter]
