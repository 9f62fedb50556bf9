"""A tensor has no address while Dynamo traces, and does not say whether it is an inference tensor.

Such a test mostly chooses between two ways to the same result. The compiler aligns its inputs by itself.
"""

from __future__ import annotations

from torchglass.analysis.names import function_name
from torchglass.dump.facts import TENSOR
from torchglass.formats.breaks import BreakType
from torchglass.rules.advice import Advice
from torchglass.rules.context import Context
from torchglass.rules.graph_break import Break

EXAMPLE = """
 import torch

 @torch.compile(backend="eager")
 def step(x):
     x = x * 2
-    if x.data_ptr() % 16:  # reported
+    if not torch.compiler.is_compiling() and x.data_ptr() % 16:
         x = x.clone()
     return x + 1

 print(step(torch.ones(4)))
"""
LOOKALIKES = ({"x.data_ptr() % 16": "x.sum() % 16"},)

_ASKING = ("data_ptr", "untyped_storage", "is_inference", "is_inference_mode_enabled")


def advise(found: Break, context: Context) -> Advice | None:
    calls = found.site.calls(*_ASKING)
    types = BreakType.EXCEPTION, BreakType.BUILTIN, BreakType.METHOD, BreakType.BRANCH, BreakType.OTHER
    if not (calls and found.is_a(*types)) or (found.is_a(BreakType.BRANCH) and found.has_operand(TENSOR)):
        return None
    name = function_name(calls[0])
    fix = f"ask for {name}() only where `not torch.compiler.is_compiling()`, and take the usual way otherwise"
    return Advice(fix, f"{name}() is not known while tracing", name)
