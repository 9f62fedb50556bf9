"""A DTensor has other placements, another mesh or another shape than before.

Each layout needs its own collectives, and so its own graph.
"""

from __future__ import annotations

from torchglass.rules.advice import Advice
from torchglass.rules.context import Context
from torchglass.rules.recompile import Recompiles

EXAMPLE = """
 import torch
 from torch.distributed.tensor import DTensor, Replicate, Shard, init_device_mesh
 from torch.testing._internal.distributed.fake_pg import FakeStore

 torch.distributed.init_process_group("fake", rank=0, world_size=2, store=FakeStore())
 mesh = init_device_mesh("cpu", (2,))

 @torch.compile(backend="eager")
 def double(x):
     return x * 2  # reported

 whole = DTensor.from_local(torch.ones(4, 4), mesh, [Replicate()])
 double(whole.redistribute(mesh, [Shard(0)]))
-print(double(whole).shape)
+print(double(whole.redistribute(mesh, [Shard(0)])).shape)
"""
LOOKALIKES = ({"double(whole).shape": "double(whole.to_local()).shape"},)


def advise(found: Recompiles, context: Context) -> Advice | None:
    if found.value.aspect != "placements":
        return None
    fix = (
        "if the layouts are not meant to differ, redistribute it to one before the call, with .redistribute(mesh, "
        "placements)"
    )
    return found.unavoidable(context, fix)
