"""PyTorch's optimizers break the graph on purpose in `step()` and `zero_grad()`.

The update itself is compiled as a graph of its own, so this is normal.
"""

from __future__ import annotations

from torchglass.analysis.names import function_name
from torchglass.formats.breaks import BreakType
from torchglass.rules.advice import Advice
from torchglass.rules.context import Context
from torchglass.rules.graph_break import Break

EXAMPLE = """
 import torch

 weight = torch.ones(4, requires_grad=True)
 optimizer = torch.optim.SGD([weight], lr=0.1)

 @torch.compile(backend="eager")
 def step(x):
     loss = (weight * x).sum()
-    optimizer.step()  # reported
     return loss

 print(step(torch.ones(4)).item())
+optimizer.step()
"""
LOOKALIKES = (
    {"torch.optim.SGD([weight], lr=0.1)": 'type("Own", (), {"step": lambda _: torch._dynamo.graph_break()})()'},
)


def advise(found: Break, context: Context) -> Advice | None:
    is_asked_for = found.is_a(BreakType.EXPLICIT, BreakType.SKIPPED_FUNCTION, BreakType.DISABLED)
    is_an_optimizers = found.passes_through("torch.optim", "torch.amp.grad_scaler")
    is_an_optimizers |= found.reason.subject.endswith(".zero_grad")
    if not (is_asked_for and is_an_optimizers and (calls := found.site.calls("step", "zero_grad"))):
        return None
    name = function_name(calls[0])
    fix = f"nothing needs to change. To be rid of it, call {name}() outside the compiled function"
    owner = "a scheduler" if found.passes_through("torch.optim.lr_scheduler") else "an optimizer"
    return Advice(fix, f"{owner}'s {name}() asks for one", name, is_normal=True)
