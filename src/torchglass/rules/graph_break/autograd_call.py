"""`torch.autograd.grad` is not traced, and `requires_grad_()` only in some cases.

`torch.func.grad` computes the same gradient, and stays in the graph.
"""

from __future__ import annotations

import ast

from torchglass.analysis.names import qualified
from torchglass.analysis.syntax import calls_in
from torchglass.formats.breaks import BreakType
from torchglass.rules.advice import Advice, Edits
from torchglass.rules.context import Context
from torchglass.rules.graph_break import Break, backward_call

EXAMPLE = """
 import torch

 @torch.compile(backend="eager")
 def step(x):
-    x = (x + 1).requires_grad_()  # reported
-    (slope,) = torch.autograd.grad(x.sin().sum(), x)  # reported
+    slope = torch.func.grad(lambda x: x.sin().sum())(x + 1)
     return slope * 2

 print(step(torch.ones(4)))
"""
LOOKALIKES = (
    {
        "(x + 1).requires_grad_()": "x + 1",
        "(slope,) = torch.autograd.grad(x.sin().sum(), x)": "slope = x * x.sum().item()",
    },
)


def advise(found: Break, context: Context) -> Advice | None:
    if not found.is_a(BreakType.REQUIRES_GRAD):
        return None
    if any(
        qualified(call.func) == "torch.autograd.grad"
        for call in calls_in(found.site.function or found.site.statement or ast.Pass())
    ):
        fix = (
            "take the gradient with torch.func.grad or torch.func.vjp, "
            "in place of requires_grad_() and torch.autograd.grad"
        )
        return Advice(
            fix,
            "a call of autograd cannot be traced",
            edits=Edits.of(backward_call.trace_autograd(found, context)),
            is_told_first=True,
        )
    return Advice(
        "set requires_grad outside the compiled function, and pass the tensor in",
        "setting requires_grad cannot be traced",
    )
