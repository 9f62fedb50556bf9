"""A DTensor has other placements, another mesh or another shape than before.

Each layout needs its own collectives, and so its own graph.
"""

from __future__ import annotations

from torchglass.rules.advice import Advice
from torchglass.rules.context import Context
from torchglass.rules.recompile import Recompiles


def advise(found: Recompiles, context: Context) -> Advice | None:
    if found.value.aspect != "placements":
        return None
    fix = "if the layouts are not meant to differ, redistribute it to one before the call, with .redistribute(mesh, placements)"
    return found.unavoidable(context, fix)
