"""`torch.autograd.grad` is not traced, and `requires_grad_()` only in some cases.

`torch.func.grad` computes the same gradient, and stays in the graph.
"""

from __future__ import annotations

from torchglass.diagnosis.compile_context import Context
from torchglass.diagnosis.findings import Advice
from torchglass.diagnosis.rules.detectors.breaks import Break
from torchglass.formats.breaks import BreakType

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


def advise(found: Break, context: Context) -> Advice | None:
    if not found.is_a(BreakType.REQUIRES_GRAD):
        return None
    if found.site.reads("grad") or found.site.calls("grad"):
        fix = (
            "take the gradient with torch.func.grad or torch.func.vjp, "
            "in place of requires_grad_() and torch.autograd.grad"
        )
        return Advice(fix, "a call of autograd cannot be traced")
    return Advice(
        "set requires_grad outside the compiled function, and pass the tensor in",
        "setting requires_grad cannot be traced",
    )
