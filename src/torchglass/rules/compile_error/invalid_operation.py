"""An operation raised while Dynamo traced it with fake tensors, as when two shapes do not fit.

Fake tensors have sizes and types but no data. Most such errors are the program's own, but some operations fail only on
them.
"""

from __future__ import annotations

from torchglass.rules.advice import Advice
from torchglass.rules.compile_error import CompileError
from torchglass.rules.context import Context

EXAMPLE = """
 import torch

 weight = torch.ones(2, 4)

 @torch.compile(backend="eager")
 def step(x):
-    return x @ weight  # reported
+    return x @ weight.T

 print(step(torch.ones(4)))
"""
LOOKALIKES = ({"x @ weight": "x[torch.tensor([9])]"},)


def advise(error: CompileError, context: Context) -> Advice | None:
    if error.type != "TorchRuntimeError":
        return None
    check = "run once with TORCH_COMPILE_DISABLE=1"
    if error.text.is_a_misfit:
        return Advice(
            f"correct this line: its operands do not fit each other. To see eager mode's own message, {check}"
        )
    return Advice(
        f"{check}. If that fails too, correct this line. If not, call it from a function under "
        "torch.compiler.disable, and report it to PyTorch"
    )
