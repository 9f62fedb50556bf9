"""Dynamo does not trace `copy.deepcopy` of a tensor."""

from __future__ import annotations

from torchglass.formats.breaks import BreakType
from torchglass.rules.advice import Advice, Edits
from torchglass.rules.context import Context
from torchglass.rules.graph_break import Break, twins

EXAMPLE = """
 import torch
 import copy

 @torch.compile(backend="eager")
 def step(x):
-    before = copy.deepcopy(x)  # reported
+    before = x.detach().clone()
     return x * 2 - before

 print(step(torch.ones(4)))
"""
LOOKALIKES = ({"copy.deepcopy(x)": "x * x.sum().item()"},)


def advise(found: Break, context: Context) -> Advice | None:
    if not (found.is_a(BreakType.DEEPCOPY) or (found.site.calls("copy.deepcopy") and found.is_inside_torch)):
        return None
    fix = "copy a tensor with .detach().clone(), and anything else outside the compiled function"
    return Advice(fix, "copy.deepcopy cannot be traced", "deepcopy", Edits.of(twins.edits(found.site)))
