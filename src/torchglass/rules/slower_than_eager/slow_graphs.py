"""The compiled graphs themselves are slower than eager mode, with no one line to blame."""

from __future__ import annotations

import statistics

from torchglass.dump.text import short_duration
from torchglass.rules.advice import Advice
from torchglass.rules.context import Context
from torchglass.rules.slower_than_eager import Slower

COMMAND = "torchglass profile example.py"


def advise(found: Slower, context: Context) -> Advice:
    function = found.function
    meaning = "its graphs are slower than PyTorch's own kernels"
    if not (function.parts or function.share_in_kernels):
        meaning = "its graphs were compiled before the measuring began, so their time is not known"
    if function.timings:
        theirs, ours = (
            statistics.fmean(each.backward_seconds for each in side) for side in zip(*function.timings, strict=True)
        )
        if ours - theirs > ((function.seconds or 0) - (function.eager_seconds or 0)) / 2:
            meaning = f"its backward takes {short_duration(ours)}, against {short_duration(theirs)}"
    if all(compile.backend in ("eager", "aot_eager") for compile in found.compiles):
        return Advice("this backend is for debugging, and fuses nothing: compile with the default one", meaning)
    return Advice(
        "leave it uncompiled, or compile only the parts that gain: `torchglass why --json` has the time of each line",
        meaning,
    )
