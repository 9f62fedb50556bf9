"""Times ways to run a saved call in alternation, so that whatever slows the machine slows them alike."""

from __future__ import annotations

import contextlib
import dataclasses
import statistics
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

import torch

from torchglass.dump import speedups
from torchglass.dump.measurements import Timing
from torchglass.profiling import autograd, clock
from torchglass.profiling.lines import LineSamples
from torchglass.profiling.meter import Meter
from torchglass.trials import surroundings
from torchglass.trials.saved_call import Candidate, SavedCall

_FEWEST_ROUNDS, _MOST_ROUNDS = 6, 250
_LONG_SECONDS = 0.2
"""A shorter call is made several times in a turn. The first finds the processor's caches cold, and is left out."""
_TURN_SECONDS = 0.002
_TRACED_CALLS = 7


class _Time(NamedTuple):
    whole: float
    backward: float


def alternate(call: SavedCall, eager: Candidate, compiled: Candidate, seconds: float) -> tuple[Timing, Timing]:
    """Time both for about `seconds`, or up to five times as long where the times scatter."""
    sides: tuple[list[_Time], list[_Time]] = [], []
    with surroundings.silenced(), contextlib.ExitStack() as stack:
        stack.callback(call.state.restore)
        for _ in range(2):  # CUDA graphs are recorded in a function's second call.
            warm = min(_turn(call, each, 1).whole for each in (eager, compiled))
        is_short = call.ranks.any(warm < _LONG_SECONDS)
        calls = 1 if not is_short else 3 if call.ranks.is_shared else max(3, int(_TURN_SECONDS / warm))
        began = time.perf_counter()
        for number in range(_MOST_ROUNDS):
            for side in (0, 1) if number % 2 else (1, 0):
                sides[side].append(_turn(call, (eager, compiled)[side], calls))
            spent = (time.perf_counter() - began) / seconds
            if number + 1 >= _FEWEST_ROUNDS and not call.ranks.any(spent < 1 or (spent < 5 and _scatters(*sides))):
                break
    return _timing(sides[0]), _timing(sides[1])


def with_lines(timing: Timing, call: SavedCall, candidate: Candidate, meter: Meter, source: str | None) -> Timing:
    """Add the times of the lines. `source` is the function's file if the candidate is eager."""
    samples, seconds = LineSamples(), statistics.median(timing.sample)
    is_on_a_device = bool(clock.devices_of(tensor for _, tensor in call.state.tensors))
    if call.ranks.any(sys.gettrace() or (is_on_a_device and torch._C._autograd._profiler_enabled())):
        return timing
    with surroundings.silenced(), contextlib.ExitStack() as stack:
        stack.callback(call.state.restore)
        for _ in range(3 if call.ranks.any(seconds > _LONG_SECONDS) else _TRACED_CALLS):
            call.restore_written()
            tracer, first_node = meter.tracer(source, is_on_a_device), autograd.sequence_number()
            with call.modes.entered(), candidate.context(), tracer.following():
                with tracer.running() if source else meter.tracing(tracer):
                    result = candidate.function(*call.args, **call.kwargs)
                backward = call.backward_of(result, first_node)
                tracer.follow_backward(backward.nodes)
                with backward.without_earlier_gradients(), tracer.running():
                    backward.run()
            samples.add(tracer.seconds)
    lines, kernels = samples.lines(room=seconds)
    return dataclasses.replace(timing, lines=lines, kernel_seconds=kernels)


def _turn(call: SavedCall, candidate: Candidate, calls: int) -> _Time:
    times = []
    with call.modes.entered(), candidate.context():
        for _ in range(calls):
            if call.writes:
                call.restore_written()
            times.append(once(call, candidate.function))
    return _Time(*map(statistics.median, zip(*times[calls > 1 :], strict=True)))


def once(call: SavedCall, function: Callable[..., object]) -> _Time:
    """Make the call with its backward, in the modes that are in force, and restore nothing."""
    torch.clear_autocast_cache()
    first_node, start = autograd.sequence_number(), clock.settled()
    result = function(*call.args, **call.kwargs)
    forward = clock.settled() - start
    if call.differentiated == ():
        return _Time(forward, 0)
    backward = call.backward_of(result, first_node)
    with backward.without_earlier_gradients():
        start = clock.settled()
        backward.run()
        seconds = clock.settled() - start
    return _Time(forward + seconds, seconds)


def _scatters(eager: list[_Time], compiled: list[_Time]) -> bool:
    return speedups.log_ratio(_timing(eager).sample, _timing(compiled).sample)[1] > speedups.PRECISE_ENOUGH


def _timing(times: list[_Time]) -> Timing:
    return Timing(tuple(round(each.whole, 9) for each in times), statistics.median(each.backward for each in times))
