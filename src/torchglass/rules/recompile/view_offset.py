"""An input is a view that starts at different places in its storage.

An offset of 0 gets a variant of its own, as a size of 0 does.
"""

from __future__ import annotations

from torchglass.rules.advice import Advice
from torchglass.rules.context import Context
from torchglass.rules.recompile import Recompiles

EXAMPLE = """
 import torch

 @torch.compile(backend="eager", dynamic=True)
 def step(image):
     return image[:, :2] * 2  # reported

 for index in (1, 0):
-    print(step(torch.ones(2, 3, 4)[index]))
+    print(step(torch.ones(2, 3, 4)[index].clone()))
"""
LOOKALIKES = ({"torch.ones(2, 3, 4)[index]": "torch.ones(3, 4, dtype=[torch.int8, torch.int16][index])"},)


def advise(found: Recompiles, context: Context) -> Advice | None:
    if found.value.aspect != "offset":
        return None
    fix = f"{found.value.name} is a view into a larger tensor: pass a .clone() of it, which starts at offset 0"
    return Advice(fix)
