"""A CUDA graph is recorded for each size of the inputs, and PyTorch has warned that there are many.

Each recording takes time and memory. With few calls for each size, CUDA graphs cost more than they save.
"""

from __future__ import annotations

from torchglass.formats.cudagraph_skips import Skip
from torchglass.rules.advice import Advice
from torchglass.rules.context import Context

NEEDS = "a GPU"
EXAMPLE = """
 import torch

 @torch.compile(mode="reduce-overhead", dynamic=True)
 def total(x):
     return x.sum()

 for length in range(2, 80):
     x = torch.ones(length, device="cuda")
+    x = torch.nn.functional.pad(x, (0, 80 - length))
     print(total(x).item())  # reported
"""
LOOKALIKES = ({"range(2, 80)": "range(2, 5)"},)


def advise(skip: Skip, context: Context) -> Advice | None:
    if skip.sizes is None:
        return None
    return Advice(
        "pad the inputs to a few fixed sizes, or set "
        "torch._inductor.config.triton.cudagraph_skip_dynamic_graphs = True",
        meaning=f"this call records a CUDA graph for each size of its inputs, and has had {skip.sizes} or more",
    )
