"""The ranks of a job did not compile a function alike, so some wait for others in a collective.

A rank that compiles alone is late for its next collective, and the others wait for it, sometimes until they time out.
The usual cause is a last batch that is smaller on some ranks.
"""

from torchglass.rules.advice import Advice
from torchglass.rules.context import Context
from torchglass.rules.rank_divergence import Split

COMMAND = "torchglass record -- torchrun --standalone --nproc-per-node 2 example.py"
EXAMPLE = """
 import os
 import torch

 @torch.compile(backend="eager")
 def total(batch):
     return batch.sum()  # reported

 rank = int(os.environ["RANK"])
 for size in (4, 4 - rank):
     batch = torch.ones(size)
+    batch = torch.nn.functional.pad(batch, (0, 4 - size))
     result = total(batch)
 if rank == 1:
     print(result)
"""
LOOKALIKES = ({"4 - rank": "3"},)


def advise(split: Split, context: Context) -> Advice:
    why = "a rank that compiles alone keeps the others waiting in their next collective, which can time out"
    if split.kind == "recompile":
        fix = f"give every rank the same shapes and values, as with drop_last=True or padding. Or else {split.fix}"
    elif split.kind:
        fix = f"have every rank take the same path here. Or else {split.fix}"
    elif split.has_equal_counts:
        fix = "have every rank call the same collectives in the same order: look for a branch on the rank or on data"
        why = "a collective that not every rank calls never returns"
    else:
        fix = "call it on every rank with the same shapes, unless the ranks are meant to differ, as pipeline stages do"
    return Advice(fix, why)
