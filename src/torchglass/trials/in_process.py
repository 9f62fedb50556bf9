"""Tries calls in the user's own process, which goes on afterwards. So nothing may be run that cannot be taken back."""

from __future__ import annotations

import contextlib
import os
import sys
import tempfile
import types
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import torch

from torchglass.containment.layer import Layer
from torchglass.containment.redirection import redirected, temporary_files_in
from torchglass.containment.sandbox import compile_caches
from torchglass.dump.events import Event
from torchglass.dump.history import History
from torchglass.dump.measurements import Measured, Tried
from torchglass.dump.own_copy import OwnCopy
from torchglass.dump.reader import Record, recorded_folders
from torchglass.dynamo import cache, wrappers
from torchglass.formats.stacks import Place
from torchglass.profiling import hooks
from torchglass.profiling.meter import Meter
from torchglass.recording.session import prepare_debug
from torchglass.trials import against_eager, second_run, surroundings
from torchglass.trials.checking import Referee
from torchglass.trials.compiled import CompiledFunction, compiled_apart
from torchglass.trials.saved_call import Candidate, SavedCall
from torchglass.trials.state import Unrepeatable

_TIMING_SECONDS = 2


def try_callable(function: Callable[..., Any], args: Any, kwargs: Any, dump: Path) -> None:
    """Write a dump with the trial of one call. Raises `ValueError` if the call fails without the compiler."""
    target = _without_wrapper(function)
    place = wrappers.place_of(target) or Place("<unknown>", 0, type(function).__name__)
    events: list[Event] = []
    meter = Meter()
    try:
        with meter.attached(only_to_trace=True), _saved(target, args, kwargs, dump) as call:
            call.differentiated = None
            with _outermost_calls() as inner:
                referee = Referee(call, Candidate.eager(function))
            if referee.error:
                raise ValueError(f"the call fails without the compiler too: {referee.error}")
            referee.eager = Candidate.eager(target)
            compiled = _compiled(place, function, list(inner.values()))
            with _recording(dump):
                call.run(Candidate(compiled.wrapper), only=())
            events += against_eager.events_of(referee, compiled, 1, _TIMING_SECONDS, meter)
    except Unrepeatable as reason:
        events.append(Tried(place, 1, limit=str(reason)))
        if not dump.exists():
            with _recording(dump):
                pass
    second_run.append(dump, [Measured(place, 0, 0, 0, (), 0, has_flex_attention=meter.has_flex_attention), *events])


@contextlib.contextmanager
def trying_afterwards(run: OwnCopy) -> Iterator[None]:
    """Try the last call of each compiled function in the block, and add that to the run that was recorded in it."""
    with _outermost_calls() as calls:
        yield
    dump = recorded_folders(run.folder)[0]
    measured = {each.function: each for each in History(Record(dump), whole=True).of(Measured)}
    events: list[Event] = []
    for place in (place for place in calls if place in measured):
        context, target, args, kwargs, modes = calls[place]
        function, number = CompiledFunction(place, context, target, context(target)), measured[place].calls
        try:
            with modes.entered(), _saved(target, args, kwargs, dump) as call:
                call.differentiated = None if measured[place].has_backward else ()
                events += against_eager.events_of(Referee(call), function, number, _TIMING_SECONDS / len(calls))
        except Unrepeatable as reason:
            events.append(Tried(place, number, limit=str(reason)))
    for folder in (dump, *run.originals()[:1]):
        second_run.append(folder, events)


@contextlib.contextmanager
def _recording(dump: Path) -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "torchglass: nothing was compiled")  # It may have been compiled earlier.
        with prepare_debug(dump):
            yield


class _Call(NamedTuple):
    context: Any
    target: Callable[..., Any]
    args: Any
    kwargs: Any
    modes: surroundings.Modes


@contextlib.contextmanager
def _outermost_calls() -> Iterator[dict[Place, _Call]]:
    """Note the latest call of each compiled function."""
    calls: dict[Place, _Call] = {}
    running: list[object] = []

    def on_enter() -> Callable[[], object]:
        scope = hooks.wrapper_scope()
        if not running and not surroundings.why_not_here() and (place := wrappers.place_of(scope["fn"])):
            calls[place] = _Call(scope["self"], scope["fn"], scope["args"], scope["kwargs"], surroundings.Modes())
        running.append(None)
        return running.pop

    cache.hide_from_dynamo(on_enter.__code__)
    with hooks.entering_each_call(on_enter):
        yield calls


@contextlib.contextmanager
def _saved(target: Callable[..., Any], args: Any, kwargs: Any, dump: Path) -> Iterator[SavedCall]:
    """Save a call, keep what it writes through Python out of the user's files, and restore all on any way out."""
    with tempfile.TemporaryDirectory(prefix="torchglass-") as folder:
        scratch = os.path.realpath(folder)
        call = SavedCall(target, args, kwargs, scratch)
        if sys.platform == "win32":
            raise Unrepeatable("what it writes to files cannot be contained on Windows")
        if name := call.state.first_iterator():
            raise Unrepeatable(f"it can reach the iterator or open file {name}, whose position could not be restored")
        call.state.memory.copy_all()
        layer = Layer(f"{scratch}/files", [scratch, os.path.realpath(dump), *compile_caches()])
        try:
            with redirected(layer, only_this_thread=True), temporary_files_in(scratch, only_this_thread=True):
                yield call
        finally:
            call.state.restore()


def _without_wrapper(function: Any) -> Any:
    if isinstance(function, torch.nn.Module):
        return vars(function)["_modules"].get("_orig_mod", function)
    is_wrapper = type(function) is types.FunctionType and vars(function).get("_torchdynamo_wrapper_id") == id(function)
    return function._torchdynamo_orig_callable if is_wrapper else function


def _compiled(place: Place, function: Callable[..., Any], inner: list[_Call]) -> CompiledFunction:
    """Return the function as it is if it runs compiled code, and compile it if not."""
    if inner:
        is_whole = _without_wrapper(function) is not function or getattr(function, "_compiled_call_impl", None)
        return CompiledFunction(place, inner[0].context if is_whole else None, inner[0].target, function)
    wrapper = compiled_apart(function)
    return CompiledFunction(place, wrappers.context_of(wrapper), function, wrapper)
