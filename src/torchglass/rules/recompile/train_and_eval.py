"""Training and evaluation each get a variant, since they differ in `self.training` or in grad mode.

That is normal.
"""

from __future__ import annotations

from collections import Counter

from torchglass.rules.advice import Advice
from torchglass.rules.context import Context
from torchglass.rules.recompile import Change, Recompiles

EXAMPLE = """
 import torch

 @torch.compile(backend="eager")
 def step(x):
     return x + 1

-step(torch.ones(2))
 with torch.no_grad():
     print(step(torch.ones(2)))  # reported
"""
LOOKALIKES = ({"torch.no_grad()": 'torch.autocast("cpu")'},)


def advise(found: Recompiles, context: Context) -> Advice | None:
    def is_the_switch(change: Change) -> bool:
        return any(
            value.name.endswith(".training")
            or (value.aspect == "state" and value.name in ("grad mode", "inference mode"))
            for value in change.differing
        )

    by_frame = Counter(change.compile.id.frame for change in found.changes)  # Each graph break adds a frame.
    if max(by_frame.values()) > 2 or not all(map(is_the_switch, found.changes)):
        return None
    fix = (
        "nothing needs to change: one variant each for training and evaluation is normal. If the program uses only one "
        "mode, set the mode before the first call"
    )
    return found.unavoidable(context, fix, is_normal=True)
