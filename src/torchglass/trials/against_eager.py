"""Tries one saved call of a compiled function against eager: its results, its speed and its lines."""

from __future__ import annotations

import dataclasses

from torchglass.dump.measurements import ResultsDiffer, Tried
from torchglass.formats.stacks import Place
from torchglass.profiling.meter import Meter
from torchglass.trials import timing
from torchglass.trials.checking import Referee
from torchglass.trials.compiled import CompiledFunction
from torchglass.trials.outcomes import GRADIENT
from torchglass.trials.saved_call import Candidate


def events_of(
    referee: Referee,
    function: CompiledFunction,
    number: int,
    seconds: float = 0,
    meter: Meter | None = None,
    late_hook: Place | None = None,
) -> list[Tried | ResultsDiffer]:
    """Compare the call, and time it for about `seconds`. With a meter, time its lines too. Raises `Unrepeatable`."""
    call, compiled = referee.call, Candidate(function.wrapper)
    verdict = referee.verdict(compiled, function.drawing_like_eager if function.context else None)
    tried = Tried(function.place, number, not verdict.limit, verdict.limit, verdict.is_variant, verdict.left_out)
    if seconds and not verdict.has_raised:
        theirs, ours = timing.alternate(call, referee.eager, compiled, seconds)
        if meter:
            theirs = timing.with_lines(theirs, call, referee.eager, meter, function.place.file)
            ours = timing.with_lines(ours, call, compiled, meter, None)
        tried = dataclasses.replace(tried, eager=theirs, compiled=ours)
    if verdict.difference is None:
        return [tried]
    key, how = verdict.difference
    is_gradient = key.kind == GRADIENT
    return [
        tried,
        ResultsDiffer(function.place, number, how, is_gradient, late_hook, key.words, verdict.others),
    ]
