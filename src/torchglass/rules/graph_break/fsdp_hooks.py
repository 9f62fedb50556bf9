"""FSDP gathers and frees a module's parameters in hooks, which Dynamo leaves to eager mode.

Each sharded module so gets a graph of its own, which is how FSDP is meant to be compiled.
"""

from __future__ import annotations

from torchglass.rules.advice import Advice
from torchglass.rules.context import Context
from torchglass.rules.graph_break import Break


def advise(found: Break, context: Context) -> Advice | None:
    if not found.passes_through("torch.distributed.fsdp", "torch.distributed._composable.fsdp"):
        return None
    fix = (
        "nothing needs to change. If the code around the blocks runs eagerly, call .compile() on each block "
        "before sharding it"
    )
    return Advice(fix, "the hooks of FSDP are not traced", is_normal=True)
