"""The compiled graphs themselves are slower than eager mode, with no one line to blame."""

from __future__ import annotations

import statistics

from torchglass.dump.text import short_duration
from torchglass.rules.advice import Advice
from torchglass.rules.context import Context
from torchglass.rules.slower_than_eager import Slower

COMMAND = "torchglass profile example.py"
NEEDS = "a machine on which nothing else is running"
EXAMPLE = """
 import time
 import torch

 def backend(graph, inputs):
-    return lambda *arguments: time.sleep(0.01) or graph(*arguments)
+    return graph

 @torch.compile(backend=backend)  # reported
 def square(x):
     return x @ x

 for _ in range(20):
     square(torch.ones(300, 300))
"""
LOOKALIKES = ({"time.sleep(0.01) or ": ""},)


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
