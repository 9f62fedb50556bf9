"""A graph draws its random numbers from the global generator, and cannot take another or set a seed."""

from __future__ import annotations

from torchglass.rules.advice import Advice
from torchglass.rules.context import Context
from torchglass.rules.graph_break import Break

EXAMPLE = """
 import torch

 generator = torch.Generator().manual_seed(0)

 @torch.compile(backend="eager")
 def step(x, noise=None):
-    noise = torch.rand(4, generator=generator)  # reported
     return x + noise

-print(step(torch.ones(4)))
+print(step(torch.ones(4), torch.rand(4, generator=generator)))
"""
LOOKALIKES = ({"torch.rand(4, generator=generator)": "sum(each.item() for each in x)"},)


def advise(found: Break, context: Context) -> Advice | None:
    if found.callee.endswith(("manual_seed", "_rng_state")):
        return Advice("set the seed before the call, outside the compiled function", "seeding cannot be traced")
    if not (found.has_operand("torch._C.Generator") or found.callee in ("torch.Generator", "torch._C.Generator")):
        return None
    fix = (
        "draw the numbers outside the compiled function and pass them in. Without generator=, "
        "they would be other numbers"
    )
    return Advice(fix, "a torch.Generator cannot be traced")
