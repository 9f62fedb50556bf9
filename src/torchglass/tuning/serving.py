"""Answers `tune` from inside the program's process, once that has made enough steps."""

from __future__ import annotations

import contextlib
import traceback
from typing import TYPE_CHECKING

import torch
from torch._dynamo.utils import counters

from torchglass.dump.text import one_line
from torchglass.dynamo.private import find
from torchglass.profiling.spans import COMPILED, OPTIMIZER, Part
from torchglass.trials import ending, ranks, surroundings
from torchglass.trials.checking import Referee
from torchglass.trials.saved_call import Candidate
from torchglass.trials.state import Unrepeatable
from torchglass.tuning import caches, measuring
from torchglass.tuning.protocol import Confirmation, FirstCompile, Measurement, Survey, Trial
from torchglass.tuning.surveying import Surveyor

if TYPE_CHECKING:
    from torchglass.tuning.watching import Watcher


def serve(watcher: Watcher, marker: Part, has_ended: bool) -> None:
    """This returns only once the process has nothing more to say."""
    if has_ended:
        ending.allow_new_threads()
        find("_inductor.config").compile_threads = 1  # At exit, its pool takes no more work.
    if ranks.is_distributed():
        refusal = "it runs on several ranks, and `tune` handles only one process. Run it without its launcher"
        watcher.channel.send(Survey(refusal=refusal))
        return
    with surroundings.silenced(), torch._C._DisableAutocast():
        if watcher.job.is_confirming:
            watcher.channel.send(_confirmation(watcher, marker))
        else:
            _serve_trials(watcher, marker, has_ended)


def _serve_trials(watcher: Watcher, marker: Part, has_ended: bool) -> None:
    channel, cache = watcher.channel, watcher.job.cache
    try:
        surveyor = Surveyor(watcher, marker, has_ended)
        surveyor.complete()
    except Exception as error:
        where = traceback.extract_tb(error.__traceback__)[-1]
        refusal = f"looking at its step raised {type(error).__name__}: {error} ({where.filename}:{where.lineno})"
        channel.send(Survey(refusal=one_line(refusal, 400)))
        return
    channel.send(survey := surveyor.survey)
    while True:
        if isinstance(request := channel.receive(), FirstCompile):
            channel.send(caches.first_compile(survey, cache, needs_warm=not request.warm))
        else:
            channel.send(_measure(surveyor, request, watcher))


def _measure(surveyor: Surveyor, trial: Trial, watcher: Watcher) -> Measurement:
    if not (trial.units <= surveyor.units.keys() and trial.choice.regions <= surveyor.installs.keys()):
        return Measurement(problem="it was not found again after the program had to be restarted")
    units = [unit for name, unit in surveyor.units.items() if name in trial.units]
    return measuring.Measurer(trial, units, surveyor.survey, surveyor.installs, watcher.job.cache).measure()


def _confirmation(watcher: Watcher, marker: Part) -> Confirmation:
    """Compare a late call of each repeated part of the patched program with the same call in eager mode."""
    graphs, compared = counters["stats"]["unique_graphs"], 0
    longest = sorted(watcher.calls, key=lambda each: -each.seconds)
    parts = [each for each in longest if each.kind != OPTIMIZER and each.calls >= marker.calls / 2]
    for part in parts[:3] if watcher.job.compares and graphs else ():
        for _, kept in watcher.calls[part].kept[-1:]:
            with contextlib.suppress(Unrepeatable):
                call = kept.anew()
                verdict = Referee(call).verdict(
                    Candidate(part.subject.active if part.kind == COMPILED else call.target)
                )
                if verdict.difference:
                    return Confirmation(marker.calls, graphs, problem=measuring.problem_in(verdict, kept.number))
                compared += not verdict.limit
    return Confirmation(marker.calls, graphs, compared)
