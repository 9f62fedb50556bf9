"""Runs inside the runs of `fix`. It keeps some of the program's calls, and serves trials of them at the end."""

from __future__ import annotations

import atexit
import multiprocessing
import sys
import time
from collections import Counter
from pathlib import Path
from typing import Any

from torch._dynamo.convert_frame import FRAME_COMPILE_COUNTER

from torchglass.formats.stacks import Place
from torchglass.interrupts import reraise_if_from_signal
from torchglass.recording.recorder import Recorder
from torchglass.trials import ranks, settings, surroundings
from torchglass.trials.across_runs import FirstResults
from torchglass.trials.calls import Observer
from torchglass.trials.channel import Channel
from torchglass.trials.compiled import CompiledFunction
from torchglass.trials.ending import allow_new_threads, flush_output
from torchglass.trials.saved_call import SavedCall
from torchglass.trials.serving import Kept, Server
from torchglass.trials.variation import Variation

_MOST_COMPILING = 12
"""For each function."""
_FREE_SECONDS, _SHARE = 1, 0.05
"""Which call compiles is not known beforehand, so each is saved for as long as that costs no more than this."""
_QUIET_SECONDS = 60
"""A run is ended once nothing has compiled for this long, and for as long as it had been running before."""


def attach(recorder: Recorder) -> Observer:
    return _Keeper(recorder, Variation.of_this_process())


class _Keeper(Observer):
    def __init__(self, recorder: Recorder, variation: Variation) -> None:
        self._recorder, self._variation, self._folder = recorder, variation, Path(variation.folder)
        self._first_results = FirstResults(self._folder, variation.earlier)
        self._compiling: list[Kept] = []
        self._latest: dict[Place, Kept] = {}
        self._calls: Counter[Place] = Counter()
        self._began = self._last_compile = time.monotonic()
        self._seconds_saving = 0.0
        self._is_alone = multiprocessing.parent_process() is None
        atexit.register(self._at_exit)

    def has_seen_enough(self, function: CompiledFunction) -> bool:
        if not (self._variation.ends_when_quiet and self._is_alone):
            return False
        is_quiet = time.monotonic() - self._last_compile > max(_QUIET_SECONDS, self._last_compile - self._began)
        return is_quiet and self._calls[function.place] == max(self._calls.values(), default=None)

    def call(self, function: CompiledFunction, number: int, args: Any, kwargs: Any) -> Any:
        self._calls[function.place] = number
        self._is_alone = self._is_alone and not ranks.is_distributed()
        is_milestone = number.bit_count() == 1
        is_affordable = self._seconds_saving < _FREE_SECONDS + _SHARE * (time.monotonic() - self._began)
        saved = self._save(function, args, kwargs) if is_milestone or is_affordable else None
        compiles = _compiles()
        try:
            result = function.wrapper(*args, **kwargs)
        finally:
            if has_compiled := _compiles() != compiles:
                self._last_compile = time.monotonic()
            if saved and has_compiled:
                if sum(each.function.place == function.place for each in self._compiling) < _MOST_COMPILING:
                    self._compiling.append(Kept(function, number, saved, settings.present()))
            elif saved and is_milestone:
                self._latest[function.place] = Kept(function, number, saved, settings.present())
        if is_milestone:
            function.watch_backward(result)
        self._first_results.add(function.place, number, result)
        return result

    def _save(self, function: CompiledFunction, args: Any, kwargs: Any) -> SavedCall | None:
        if not (self._is_alone and self._variation.is_compiler_on) or surroundings.why_not_here():
            return None
        began = time.monotonic()
        try:
            call = SavedCall(function.target, args, kwargs, str(self._folder))
            call.state.forget_large_gradients()
        except Exception as error:
            reraise_if_from_signal(error)
            return None
        finally:
            self._seconds_saving += time.monotonic() - began
        return call

    def _at_exit(self) -> None:
        if self._calls:
            self._recorder.close(error := getattr(sys, "last_value", None))
            allow_new_threads()
            self._serve(has_failed=error is not None)

    def before_the_end(self) -> None:
        self._serve(has_failed=False)

    def _serve(self, has_failed: bool) -> None:
        self.is_over = True
        flush_output()
        kept, channel = [*self._compiling, *self._latest.values()], Channel(self._folder)
        if kept and self._is_alone and multiprocessing.parent_process() is None and channel.claim():
            channel.send(has_failed)
            self._recorder.stop(None)
            Server(kept, self._variation.sources, channel).serve()


def _compiles() -> int:
    """Count the frames that Dynamo has begun to compile."""
    return sum(FRAME_COMPILE_COUNTER.values())
