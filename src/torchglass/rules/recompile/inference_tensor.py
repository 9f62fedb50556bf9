"""A tensor that was created under `torch.inference_mode()` differs from one that was created outside it.

The mode at the time of the call does not change that.
"""

from __future__ import annotations

from torchglass.rules.advice import Advice
from torchglass.rules.context import Context
from torchglass.rules.recompile import Recompiles

EXAMPLE = """
 import torch

 @torch.compile(backend="eager")
 def step(batch):
     return batch.softmax(-1)  # reported

 request = torch.ones(2)
 with torch.inference_mode():
     step(torch.zeros(2))
-    print(step(request))
+    print(step(request.clone()))
"""
LOOKALIKES = ({"    step(torch.zeros(2))": "    pass\nstep(torch.zeros(2))\nwith torch.no_grad():"},)


def advise(found: Recompiles, context: Context) -> Advice | None:
    if found.value.aspect != "inference":
        return None
    fix = (
        f"create {found.value.name} inside the torch.inference_mode() block for every call, "
        "or pass a .clone() that is made there. With torch.no_grad() the difference does not arise"
    )
    return Advice(fix, "what counts is the mode in which a tensor was created")
