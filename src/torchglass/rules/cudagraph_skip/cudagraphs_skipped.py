"""CUDA graphs were asked for, as by `mode="reduce-overhead"`, and PyTorch could not use them for a graph.

The graph is still compiled, but each kernel is launched from Python. A CUDA graph needs all tensors on one GPU, inputs
that it does not write to, and no operation that waits for the device.
"""

from __future__ import annotations

import re

from torchglass.formats.cudagraph_skips import Skip
from torchglass.rules.advice import Advice
from torchglass.rules.context import Context

NEEDS = "a GPU"
EXAMPLE = """
 import torch

 @torch.compile(mode="reduce-overhead")
 def shift(x):
-    return x.add_(1)  # reported
+    return x + 1

 print(shift(torch.ones(2, device="cuda")))
"""
LOOKALIKES = ({"x.add_(1)": "x.clone().add_(1)"},)

_FIXES = {
    r"cpu device|non-cuda device": (
        "create this tensor on the GPU, or move it there before the call. Without a GPU, leave CUDA graphs out"
    ),
    r"mutated input": (
        "write to a clone of the input and return that, or make it a buffer, "
        "or call torch._dynamo.mark_static_address on it"
    ),
    r"re-recording limit": (
        "keep parameters and buffers at one address: update them in place, as with copy_, and do not assign new ones"
    ),
    r"multiple devices": "compile the part on each device as a function of its own",
    r"incompatible op|data-dependent|unbacked": "move this operation out of the compiled function",
}


def advise(skip: Skip, context: Context) -> Advice:
    fixes = (fix for pattern, fix in _FIXES.items() if re.search(pattern, skip.reason, re.IGNORECASE))
    return Advice(
        next(fixes, "remove what the reason names from the compiled function, or compile with the default mode")
    )
