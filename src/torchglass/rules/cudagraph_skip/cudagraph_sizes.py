"""A CUDA graph is recorded for each size of the inputs, and PyTorch has warned that there are many.

Each recording takes time and memory. With few calls for each size, CUDA graphs cost more than they save.
"""

from __future__ import annotations

from torchglass.formats.cudagraph_skips import Skip
from torchglass.rules.advice import Advice
from torchglass.rules.context import Context


def advise(skip: Skip, context: Context) -> Advice | None:
    if skip.sizes is None:
        return None
    return Advice(
        "pad the inputs to a few fixed sizes, or set "
        "torch._inductor.config.triton.cudagraph_skip_dynamic_graphs = True",
        meaning=f"this call records a CUDA graph for each size of its inputs, and has had {skip.sizes} or more",
    )
