"""Dynamo does not compile under a `TorchDispatchMode`, such as the FLOP counter.

It may then go on skipping the function after the mode has ended.
"""

from __future__ import annotations

from torchglass.dump import events
from torchglass.rules.advice import Advice
from torchglass.rules.context import Context
from torchglass.rules.not_compiled import Uncompiled

EXAMPLE = """
 import torch
 from torch.utils.flop_counter import FlopCounterMode

 def square(x):
     return x @ x

 compiled = torch.compile(square, backend="eager")
 with FlopCounterMode(display=False) as counter:
-    compiled(torch.ones(2, 2))  # reported
+    square(torch.ones(2, 2))
 print(counter.get_total_flops(), compiled(torch.ones(2, 2)))
"""
LOOKALIKES = (
    {
        "with FlopCounterMode(display=False) as counter:": (
            "counter = FlopCounterMode(display=False)\nwith torch.no_grad():"
        )
    },
)


def advise(found: Uncompiled, context: Context) -> Advice | None:
    if not (isinstance(found.event, events.Wrapped) and found.event.dispatch_modes):
        return None
    mode = found.event.dispatch_modes[-1].lstrip("_")
    return Advice(
        "call the uncompiled function under the mode, and the compiled one outside it",
        f"its first call was under {mode}",
    )
