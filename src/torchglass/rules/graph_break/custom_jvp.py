"""Dynamo does not trace an `autograd.Function` that defines `jvp`."""

from __future__ import annotations

from torchglass.formats.breaks import BreakType
from torchglass.rules.advice import Advice
from torchglass.rules.context import Context
from torchglass.rules.graph_break import Break

EXAMPLE = """
 import torch

 class Double(torch.autograd.Function):
     forward = staticmethod(lambda ctx, x: x * 2)
     backward = staticmethod(lambda ctx, gradient: gradient * 2)
-    jvp = staticmethod(lambda ctx, tangent: tangent * 2)

 @torch.compile(backend="eager")
 def step(x):
     return Double.apply(x + 1) * 2  # reported

 print(step(torch.ones(4, requires_grad=True)).tolist())
"""
LOOKALIKES = ({"jvp = ": "no_jvp = "},)


def advise(found: Break, context: Context) -> Advice | None:
    if not (found.is_a(BreakType.JVP)):
        return None
    fix = "remove the jvp method, or keep it in a subclass that only forward-mode differentiation uses"
    return Advice(fix, "the autograd.Function defines jvp")
