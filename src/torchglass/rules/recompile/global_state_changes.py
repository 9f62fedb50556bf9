"""A global setting of PyTorch's, such as autocast or an active mode, differs between calls."""

from __future__ import annotations

from torchglass.rules.advice import Advice
from torchglass.rules.context import Context
from torchglass.rules.recompile import Recompiles

EXAMPLE = """
 import torch

 @torch.compile(backend="eager")
 def step(x):
     return x + 1

+with torch.autocast("cpu"):
+    step(torch.ones(2))
-step(torch.ones(2))
 with torch.autocast("cpu"):
     print(step(torch.ones(2)))  # reported
"""
LOOKALIKES = ({'torch.autocast("cpu")': "torch.no_grad()"},)


def advise(found: Recompiles, context: Context) -> Advice | None:
    if found.value.aspect != "state":
        return None
    if "modes" in found.value.name or "device" in found.value.name:
        return Advice(
            "make every call under the same modes. `with torch.device(...)` and torch.set_default_device count as one"
        )
    return Advice(
        f"unless the calls are meant to differ, keep {found.value.name} the same in every call, the warm-up included: "
        "set it once before the first, or inside the compiled function"
    )
