"""A compiled DistributedDataParallel breaks the graph in its own forward, before and after the module's.

The module's own code is compiled whole, so this is normal.
"""

from __future__ import annotations

from torchglass.rules.advice import Advice
from torchglass.rules.context import Context
from torchglass.rules.graph_break import Break


def advise(found: Break, context: Context) -> Advice | None:
    if not found.passes_through("torch.nn.parallel.distributed"):
        return None
    fix = "nothing needs to change. To be rid of it, compile the module first and wrap that in DistributedDataParallel"
    return Advice(fix, "the bookkeeping of DistributedDataParallel is not traced", is_normal=True)
