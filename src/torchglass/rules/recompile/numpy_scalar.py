"""A number is a NumPy scalar in some calls, and a Python number in others.

Dynamo takes a NumPy scalar as a tensor. `max(0.5, numpy.exp(t))` and the like give now one and now the other.
"""

from __future__ import annotations

import re

from torchglass.rules.advice import Advice
from torchglass.rules.context import Context
from torchglass.rules.recompile import Recompiles

EXAMPLE = """
 import torch
 import numpy

 @torch.compile(backend="eager")
 def step(x, temperature):
     return x / temperature  # reported

 for t in range(3):
     temperature = max(0.5, numpy.exp(-0.5 * t))
-    print(step(torch.ones(2), temperature))
+    print(step(torch.ones(2), torch.tensor(float(temperature))))
"""
LOOKALIKES = ({"numpy.exp(-0.5 * t)": "float(numpy.exp(-0.5 * t))"},)


def advise(found: Recompiles, context: Context) -> Advice | None:
    if not (
        found.value.aspect in ("type", "value")
        and any(re.match(r"numpy\.(?!ndarray)", value) for value in found.values)
    ):
        return None
    fix = f"pass torch.tensor(float({found.value.name})) in every call"
    return Advice(fix, "it is a NumPy scalar in only some calls")
