"""A tensor differs between calls in something that no variant can leave dynamic, such as its dtype."""

from __future__ import annotations

from torchglass.rules.advice import Advice
from torchglass.rules.context import Context
from torchglass.rules.recompile import Recompiles

EXAMPLE = """
 import torch

 @torch.compile(backend="eager")
 def step(x):
     return x * 2  # reported

 for x in (torch.ones(2), torch.ones(2, dtype=torch.float64)):
-    print(step(x).tolist())
+    print(step(x.to(torch.float32)).tolist())
"""
LOOKALIKES = ({"2, dtype=torch.float64": "3"},)

_FIXES = {
    "dtype": (
        "if the calls are not meant to differ in precision, convert {name} to one dtype before the call, "
        "with .to(dtype), or .astype(dtype) for an array"
    ),
    "device": (
        "if the calls are not meant to run on several devices, move {name} to one before the call, with .to(device)"
    ),
    "rank": (
        "if the function treats the leading dimension as a batch, give {name} one number of dimensions, "
        "as with .unsqueeze(0), and take that dimension off the result again"
    ),
    "requires_grad": (
        "one variant each is expected if only some calls need a gradient for {name}. "
        "Only if none does, use .detach(), which cuts the gradient off"
    ),
    "aliasing": "unless the function writes to it, pass a .clone() where one tensor would be passed twice",
    "dispatch": "pass a .clone() of {name}, if it is a conjugate or negative view in some calls",
}


def advise(found: Recompiles, context: Context) -> Advice | None:
    fix = _FIXES.get(found.value.aspect)
    return (
        found.unavoidable(context, fix.format(name=found.value.name))._replace(is_reachable=found.is_at_limit)
        if fix
        else None
    )
