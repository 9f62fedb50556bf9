"""A compiled DistributedDataParallel breaks the graph in its own forward, before and after the module's.

The module's own code is compiled whole, so this is normal.
"""

from __future__ import annotations

from torchglass.rules.advice import Advice
from torchglass.rules.context import Context
from torchglass.rules.graph_break import Break

EXAMPLE = """
 import torch
 from torch.testing._internal.distributed.fake_pg import FakeStore

 torch.distributed.init_process_group("fake", rank=0, world_size=2, store=FakeStore())

 class Net(torch.nn.Linear):
     def forward(self, x):
         return x @ self.weight

 wrap = torch.nn.parallel.DistributedDataParallel
-model = torch.compile(wrap(Net(2, 2)), backend="eager")
+model = wrap(torch.compile(Net(2, 2), backend="eager"))
 print(model(torch.ones(2)).shape)  # reported
"""
LOOKALIKES = (
    {
        'torch.compile(wrap(Net(2, 2)), backend="eager")': 'wrap(torch.compile(Net(2, 2), backend="eager"))',
        "x @ self.weight": "x @ self.weight * x.sum().item()",
    },
)


def advise(found: Break, context: Context) -> Advice | None:
    if not found.passes_through("torch.nn.parallel.distributed"):
        return None
    fix = "nothing needs to change. To be rid of it, compile the module first and wrap that in DistributedDataParallel"
    return Advice(fix, "the bookkeeping of DistributedDataParallel is not traced", is_normal=True)
