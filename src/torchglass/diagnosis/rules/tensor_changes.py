"""A tensor differs between calls in something that no variant can leave dynamic, such as its dtype."""

from __future__ import annotations

from torchglass.diagnosis.compile_context import Context
from torchglass.diagnosis.findings import Advice
from torchglass.diagnosis.rules.detectors.recompiles import Recompiles

EXAMPLE = """
 import torch

 @torch.compile(backend="eager")
 def step(x):
     return x * 2  # reported

 for x in (torch.ones(2), torch.ones(2, dtype=torch.float64)):
-    print(step(x).tolist())
+    print(step(x.to(torch.float32)).tolist())
"""

_FIXES = {
    "dtype": "convert {name} to one dtype before the call, with .to(dtype), or .astype(dtype) for an array",
    "device": "move {name} to one device before the call, with .to(device)",
    "rank": "reshape {name} to one number of dimensions before the call, as with .unsqueeze(0) or .flatten(0, -2)",
    "requires_grad": (
        "one variant each is expected if only some calls need a gradient for {name}. "
        "Only if none does, use .detach(), which cuts the gradient off"
    ),
    "aliasing": "pass a .clone() where one tensor would be passed twice",
    "dispatch": "pass a .clone() of {name}, if it is a conjugate or negative view in some calls",
}


def advise(found: Recompiles, context: Context) -> Advice | None:
    fix = _FIXES.get(found.value.aspect)
    return Advice(fix.format(name=found.value.name)) if fix else None
