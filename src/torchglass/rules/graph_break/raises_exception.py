"""The traced code raises an exception that nothing inside the compiled function catches.

Dynamo then runs the function eagerly, so that Python raises it.
"""

from __future__ import annotations

import ast

from torchglass.dump.text import one_line
from torchglass.formats.breaks import BreakType
from torchglass.rules.advice import Advice
from torchglass.rules.context import Context
from torchglass.rules.graph_break import Break

EXAMPLE = """
 import torch

 @torch.compile(backend="eager")
 def step(x):
-    if x.dim() != 2:
-        raise ValueError("not a batch")  # reported
     return x * 2

 x = torch.ones(4)
 try:
+    if x.dim() != 2:
+        raise ValueError("not a batch")
     step(x)
 except ValueError:
     print(step(x[None]))
"""
LOOKALIKES = ({"x.dim() != 2": "x.sum() > 9"},)


def advise(found: Break, context: Context) -> Advice | None:
    if not found.is_a(BreakType.EXCEPTION):
        return None
    name = found.reason.subject or "an exception"
    if isinstance(found.site.statement, ast.Raise | ast.Assert):
        return Advice("make this check before the call, outside the compiled function", f"it raises {name}")
    raised = one_line(found.reason.context.removeprefix("raised exception "), 120)
    fix = (
        "if eager mode raises here too, correct the line. If not, Dynamo misreads it: write it in another way, "
        "and report that to PyTorch"
    )
    return Advice(fix, f"tracing it raised {raised or name}")
