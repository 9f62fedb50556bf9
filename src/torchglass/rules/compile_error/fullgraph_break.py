"""A graph break is an error under `fullgraph=True`, `error_on_graph_break` and a strict export.

The advice is that for the break.
"""

from __future__ import annotations

from torchglass.rules.advice import Advice
from torchglass.rules.compile_error import CompileError
from torchglass.rules.context import Context
from torchglass.rules.graph_break import GIVING_UP
from torchglass.rules.graph_break.reach import advice_for

EXAMPLE = """
 import torch

 @torch.compile(backend="eager", fullgraph=True)
 def step(x):
-    peak = x.max().tolist()  # reported
+    peak = x.max()
     return x / peak

 print(step(torch.ones(4)))
"""
LOOKALIKES = ({"fullgraph=True": "fullgraph=False"},)


def advise(error: CompileError, context: Context) -> Advice | None:
    if error.type not in (*GIVING_UP, "UserError", "UncapturedHigherOrderOpError"):
        return None
    advice = advice_for(context, error.as_break(context))
    has_raised = context.history.raised and context.history.raised.type == error.type
    outcome = (
        "Graph breaks are errors here" if has_raised else "It raises under fullgraph=True, and otherwise runs eagerly"
    )
    return advice._replace(meaning=f"{advice.meaning}. {outcome}", is_normal=False)
