"""A TorchScript module runs in its own interpreter, which Dynamo cannot trace."""

from __future__ import annotations

from torchglass.formats.breaks import BreakType
from torchglass.rules.advice import Advice
from torchglass.rules.context import Context
from torchglass.rules.graph_break import Break

EXAMPLE = """
 import torch

-layer = torch.jit.script(torch.nn.Tanh())
+layer = torch.nn.Tanh()

 @torch.compile(backend="eager")
 def step(x):
     return layer(x + 1) * 2  # reported

 print(step(torch.ones(4)))
"""
LOOKALIKES = ({"torch.jit.script(": "torch.compiler.disable("},)


def advise(found: Break, context: Context) -> Advice | None:
    if not (found.is_a(BreakType.SCRIPT_MODULE)):
        return None
    fix = "use the module as it was before torch.jit.script or torch.jit.trace"
    return Advice(fix, "it calls a TorchScript module", is_reachable=True)
