"""A module or a parameter is created in each call of the compiled function.

It would also get new weights each time, which the optimizer never sees.
"""

from __future__ import annotations

from torchglass.formats.breaks import BreakType
from torchglass.rules.advice import Advice
from torchglass.rules.context import Context
from torchglass.rules.graph_break import Break

EXAMPLE = """
 import torch

+norm = torch.nn.LayerNorm(4)

 @torch.compile(backend="eager")
 def step(x):
-    norm = torch.nn.LayerNorm(4)  # reported
     return norm(x)

 print(step(torch.arange(4.0)).tolist())
"""
LOOKALIKES = ({"torch.nn.LayerNorm(4)": "torch.nn.Tanh()"},)


def advise(found: Break, context: Context) -> Advice | None:
    if not (found.is_a(BreakType.PARAMETER)):
        return None
    fix = (
        "create it once, as in __init__, and not in the compiled function. For a value that is computed, use "
        "a plain tensor"
    )
    return Advice(fix, "it creates a parameter")
