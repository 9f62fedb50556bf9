"""No other rule knows this graph break, so the finding gives PyTorch's own explanation and hint."""

from __future__ import annotations

from torchglass.dump.text import one_line
from torchglass.rules.advice import Advice, Edits
from torchglass.rules.context import Context
from torchglass.rules.graph_break import Break, hoisting, twins

EXAMPLE = """
 import torch

 @torch.compile(backend="eager")
 def step(x):
-    low, high = sorted([x.mean(), x.sum()])  # reported
+    low, high = torch.stack([x.mean(), x.sum()]).sort().values
     return x * high - low

 print(step(torch.ones(4)))
"""
LOOKALIKES = ({"sorted([x.mean(), x.sum()])": "x.mean(), x.sum().item()"},)


def advise(found: Break, context: Context) -> Advice:
    reason = found.reason
    meaning = (reason.title or "PyTorch gave no reason") + (f" ({reason.explanation})" if reason.explanation else "")
    fix = "PyTorch gives no hint. If you can, run this line before or after the compiled function"
    edits = Edits.of(twins.edits(found.site), hoisting.edits(found.site))
    return Advice(
        f"PyTorch's hint: {one_line(reason.hint, 400)}" if reason.hint else fix, one_line(meaning, 300), edits=edits
    )
