"""FSDP gathers and frees a module's parameters in hooks, which Dynamo leaves to eager mode.

Each sharded module so gets a graph of its own, which is how FSDP is meant to be compiled.
"""

from __future__ import annotations

from torchglass.rules.advice import Advice
from torchglass.rules.context import Context
from torchglass.rules.graph_break import Break

EXAMPLE = """
 import torch
 from torch.distributed.fsdp import fully_shard
 from torch.distributed.tensor import init_device_mesh
 from torch.testing._internal.distributed.fake_pg import FakeStore

 torch.distributed.init_process_group("fake", rank=0, world_size=2, store=FakeStore())

 model = fully_shard(torch.nn.Sequential(torch.nn.Linear(2, 2)), mesh=init_device_mesh("cpu", (2,)))
-model = torch.compile(model, backend="eager")
+model.forward = torch.compile(model.forward, backend="eager")
 print(model(torch.ones(2)).shape)  # reported
"""
LOOKALIKES = ({"torch.compile(model, ": "torch.compile(lambda x: x * x.sum().item(), "},)


def advise(found: Break, context: Context) -> Advice | None:
    if not found.passes_through("torch.distributed.fsdp", "torch.distributed._composable.fsdp"):
        return None
    fix = (
        "nothing needs to change. If the code around the blocks runs eagerly, call .compile() on each block "
        "before sharding it"
    )
    return Advice(fix, "the hooks of FSDP are not traced", is_normal=True)
