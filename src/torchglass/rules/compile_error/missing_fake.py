"""A custom operator has no fake implementation, so the compiler cannot know the shape of its result.

Eager mode does not need one.
"""

from __future__ import annotations

import re

from torchglass.formats.errors import Fault
from torchglass.rules.advice import Advice
from torchglass.rules.compile_error import CompileError
from torchglass.rules.context import Context

EXAMPLE = """
 import torch

 @torch.library.custom_op("example::double", mutates_args=())
 def double(x: torch.Tensor) -> torch.Tensor:
     return x * 2
+
+@double.register_fake
+def _(x):
+    return torch.empty_like(x)

 @torch.compile(backend="eager", fullgraph=True)
 def step(x):
     return double(x.sin())  # reported

 print(step(torch.ones(4)))
"""
LOOKALIKES = ({"double(x.sin())": "x.tolist()"},)


def advise(error: CompileError, context: Context) -> Advice | None:
    if error.text.fault is not Fault.NO_FAKE:
        return None
    name = re.sub(r"^(\w+)\.(\w+)\.\w+$", r"\1::\2", error.text.subject)
    fix = (
        "register a function that returns empty tensors of the right shape and dtype: "
        f'@torch.library.register_fake("{name}")'
    )
    return Advice(fix, f"the operator {name} has no fake implementation")
