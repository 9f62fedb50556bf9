"""A hook on a gradient, or `retain_grad()`, needs a value from inside the compiled backward."""

from __future__ import annotations

from torchglass.formats.breaks import BreakType
from torchglass.rules.advice import Advice
from torchglass.rules.context import Context
from torchglass.rules.graph_break import Break

EXAMPLE = """
 import torch

 layer = torch.nn.Tanh()
-layer.register_full_backward_hook(lambda *arguments: None)

 @torch.compile(backend="eager")
 def step(x):
     return layer(x + 1) * 2  # reported

 print(step(torch.ones(4, requires_grad=True)).tolist())
"""
LOOKALIKES = ({"register_full_backward_hook": "register_forward_hook"},)


def advise(found: Break, context: Context) -> Advice | None:
    if found.is_a(BreakType.MODULE_HOOK):
        fix = (
            "if you can do without the module's backward hook, remove it. "
            "Or register a hook on its parameters or on the compiled function's result"
        )
        return Advice(fix, "the module has a backward hook", is_reachable=True)
    if not found.is_a(BreakType.GRADIENT_HOOK):
        return None
    fix = "end the compiled function at this tensor, and register the hook or retain the gradient on its result"
    return Advice(fix, "it watches a gradient inside the graph")
