"""The function was compiled again with another backend, or with a new object for the same one."""

from __future__ import annotations

from torchglass.rules.advice import Advice
from torchglass.rules.context import Context
from torchglass.rules.recompile import Recompiles

EXAMPLE = """
 import torch

 def double(x):
     return x * 2

+compiled = torch.compile(double, backend=lambda graph, inputs: graph)
 for _ in range(2):
-    compiled = torch.compile(double, backend=lambda graph, inputs: graph)
     print(compiled(torch.ones(2)))  # reported
"""
LOOKALIKES = ({"lambda graph, inputs: graph": '"eager"'},)


def advise(found: Recompiles, context: Context) -> Advice | None:
    if found.value.aspect != "backend":
        return None
    recorded = {each.started.label for each in context.history.compiles.values() if each.started}
    if context.history.compiled_earlier and not any(change.guard.variant in recorded for change in found.changes):
        return Advice(
            "call torch.compiler.reset() to drop what was compiled before this recording, with other options",
            meaning="it was compiled before recording began",
            is_normal=True,
        )
    return Advice("call torch.compile once for this function, with one backend and one set of options, and reuse it")
