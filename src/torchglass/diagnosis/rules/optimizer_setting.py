"""A scheduler changes a number of the optimizer's, which the compiled step has as a constant.

Schedulers update a learning rate in place if it is a tensor. `OneCycleLR` and `CyclicLR` also replace the momentum
with a new float at each step, unless they get `cycle_momentum=False`.
"""

from __future__ import annotations

import ast

from torchglass.diagnosis.compile_context import Context
from torchglass.diagnosis.findings import Advice
from torchglass.diagnosis.rules.detectors.recompiles import Recompiles
from torchglass.diagnosis.syntax import last_name, tree_of, words_of
from torchglass.formats.files import is_library
from torchglass.formats.stacks import Place

EXAMPLE = """
 import torch

 weight = torch.ones(4, requires_grad=True)
 weight.grad = torch.ones(4)
-optimizer = torch.optim.Adam([weight], lr=0.5)
+optimizer = torch.optim.Adam([weight], lr=torch.tensor(0.5))
 schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)

 @torch.compile(backend="eager")
 def update():
     optimizer.step()  # reported

 for _ in range(3):
     update()
     schedule.step()
 print(f"{weight.sum():.3f}")
"""


def advise(found: Recompiles, context: Context) -> Advice | None:
    if "param_groups" not in found.value.name and not _is_passed_on(found, context):
        return None
    key = next((word for word in reversed(words_of(found.value.name))), "lr")
    if key in ("betas", "beta1", "momentum") and (scheduler := _cycling_scheduler(context)):
        fix = (
            "pass cycle_momentum=False to the scheduler, which keeps the momentum constant. "
            "A tensor does not help, since the scheduler replaces it"
        )
        return Advice(fix, related=((scheduler, f"makes the scheduler that rewrites {key}"),))
    if key == "lr":
        fix = (
            "give the optimizer its learning rate as a tensor, as in lr=torch.tensor(0.01). "
            "Schedulers update it in place, so give each group its own, and keep a past rate as float(rate)"
        )
        by_hand = (
            f". At {found.assigned}, write group['lr'].fill_(value) in place of the assignment"
            if found.assigned
            else ""
        )
        return Advice(fix + by_hand)
    return Advice(f"keep {key} constant, or call the optimizer's step() outside the compiled function")


def _is_passed_on(found: Recompiles, context: Context) -> bool:
    """Whether it is a setting as an argument of the function that does an optimizer's arithmetic, such as `adam`."""
    function = context.history.function_of(found.compile)
    is_optimizers = function is not None and "/torch/optim/" in function.place.file.replace("\\", "/")
    return is_optimizers and found.value.name in ("lr", "beta1", "momentum", "weight_decay")


def _cycling_scheduler(context: Context) -> Place | None:
    for file in (file for file in context.history.sources if not is_library(file)):
        for node in ast.walk(tree_of(context.history, Place(file, 1)) or ast.Pass()):
            if isinstance(node, ast.Call) and last_name(node.func) in ("OneCycleLR", "CyclicLR"):
                return Place(file, node.lineno)
    return None
