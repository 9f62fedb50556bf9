"""Entering compiled code costs more than the compiler saves.

Each call checks guards, and each graph has a wrapper. That costs tens of microseconds for each graph,
which does not pay off with small tensors or with many graph breaks.
"""

from __future__ import annotations

from torchglass.dump.text import count
from torchglass.rules.advice import Advice
from torchglass.rules.context import Context
from torchglass.rules.slower_than_eager import Slower

COMMAND = "torchglass profile example.py"
NEEDS = "a machine on which nothing else is running"
EXAMPLE = """
 import torch

-@torch.compile(backend="aot_eager")  # reported
 def shift(x):
     return x + 1

 for _ in range(1000):
     shift(torch.ones(2))
"""
LOOKALIKES = ({"torch.ones(2)": "torch.ones(2_000_000)", "range(1000)": "range(20)"},)


def advise(found: Slower, context: Context) -> Advice | None:
    function = found.function
    seconds, eager = function.seconds or 0, function.eager_seconds or 0
    if 2 * function.measured.eager_calls > function.measured.calls:
        meaning = "most calls check the guards of each variant, and then run eagerly"
        return Advice("remove the cause of its recompiles, which `torchglass why` names", meaning)
    # Kernels are timed in a few calls only, so what they leave is blamed on wrappers only if it is most of a call.
    inside = function.share_in_kernels if 0 < function.share_in_kernels < 0.5 else function.share_in_graphs
    outside = seconds * (1 - inside)
    if outside < (seconds - eager) / 2:
        return None
    meaning = f"{outside / seconds:.0%} of a call goes to guards, wrappers and Python, and not to kernels"
    if breaks := {cut.place for compile in found.compiles for cut in compile.breaks}:
        return Advice(
            f"remove its {count(len(breaks), 'graph break')}, since each adds a graph to enter. Or leave it uncompiled",
            meaning,
        )
    return Advice("compile a larger function that contains this one, or leave it uncompiled", meaning)
