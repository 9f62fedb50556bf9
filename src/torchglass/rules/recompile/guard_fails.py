"""A guard failed that no other rule knows, or PyTorch gave no reason."""

from __future__ import annotations

from torchglass.formats.guarded_values import NO_REASON
from torchglass.rules.advice import Advice
from torchglass.rules.context import Context
from torchglass.rules.recompile import Recompiles

EXAMPLE = """
 import torch

 @torch.compile(backend="eager")  # reported
 def square(x):
     return x * x

 x = torch.ones(2, requires_grad=True)
-square(x)
 keep = torch.fx.symbolic_trace(lambda tensor: tensor)
 with torch.autograd.graph.saved_tensors_hooks(keep, keep):
     print(square(x).tolist())
"""
LOOKALIKES = ({"torch.autograd.graph.saved_tensors_hooks(keep, keep)": "torch.no_grad()"},)


def advise(found: Recompiles, context: Context) -> Advice:
    if found.value == NO_REASON:
        return Advice("torchglass knows no fix. Run with TORCH_LOGS=recompiles_verbose, which checks every guard again")
    return Advice("keep what this guard reads the same in every call. torchglass.debug_guard_failures() prints it")
