"""Sparse tensors cannot be in a graph."""

from __future__ import annotations

from torchglass.formats.breaks import BreakType
from torchglass.rules.advice import Advice
from torchglass.rules.context import Context
from torchglass.rules.graph_break import Break

EXAMPLE = """
 import torch

-matrix = torch.eye(4).to_sparse()
+matrix = torch.eye(4)

 @torch.compile(backend="eager")
 def step(x):
     return matrix @ (x + 1)  # reported

 print(step(torch.ones(4)))
"""
LOOKALIKES = ({".to_sparse()": ".triu()"},)


def advise(found: Break, context: Context) -> Advice | None:
    if not (found.is_a(BreakType.SPARSE)):
        return None
    fix = "use a dense tensor, or indices with index_add_. Or compile only the code before and after this line"
    return Advice(fix, "it uses a sparse tensor", is_reachable=True)
