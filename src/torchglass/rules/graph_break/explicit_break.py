"""The program asks for a graph break."""

from __future__ import annotations

from torchglass.formats.breaks import BreakType
from torchglass.rules.advice import Advice
from torchglass.rules.context import Context
from torchglass.rules.graph_break import Break

EXAMPLE = """
 import torch

 @torch.compile(backend="eager")
 def step(x):
     x = x + 1
-    torch._dynamo.graph_break()  # reported
     return x * 2

 print(step(torch.ones(4)))
"""
LOOKALIKES = ({"torch._dynamo.graph_break()": "graph_break = x.sum().item()"},)


def advise(found: Break, context: Context) -> Advice | None:
    if not (found.is_a(BreakType.EXPLICIT)):
        return None
    fix = "remove the call, unless the break is meant"
    return Advice(fix, "torch._dynamo.graph_break() asks for one", "graph_break")
