"""A value is a Parameter in some calls, and a plain tensor in others.

Dynamo treats the two differently, since a parameter's shape and address are taken to be fixed.
"""

from __future__ import annotations

from torchglass.rules.advice import Advice
from torchglass.rules.context import Context
from torchglass.rules.recompile import Recompiles

EXAMPLE = """
 import torch

 @torch.compile(backend="eager")
 def step(x):
     return x * 2  # reported

 weight = torch.nn.Parameter(torch.ones(2))
 print(step(weight + 0).tolist())
-print(step(weight).tolist())
+print(step(weight.view_as(weight)).tolist())
"""
LOOKALIKES = ({"weight + 0": "weight.detach()", "step(weight)": "step(weight + 0)"},)


def advise(found: Recompiles, context: Context) -> Advice | None:
    if {*found.values} != {"Tensor", "Parameter"}:
        return None
    fix = "pass a plain tensor in every call: for a Parameter p, p.view_as(p) is one, and keeps the gradient"
    return Advice(fix)
