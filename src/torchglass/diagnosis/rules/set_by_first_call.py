"""The first call stores something that later calls find in place, so they need another variant.

A lazily built table and a setting that is worked out from the first batch are the usual cases.
"""

from __future__ import annotations

import ast

from torchglass.diagnosis.compile_context import Context
from torchglass.diagnosis.findings import Advice
from torchglass.diagnosis.rules.detectors.assignments import stores_of
from torchglass.diagnosis.rules.detectors.recompiles import Recompiles
from torchglass.diagnosis.syntax import words_of

EXAMPLE = """
 import torch

 class Classifier(torch.nn.Module):
     problem = None

     def forward(self, x):
         if self.problem is None:  # reported
             self.problem = "single_label"
         return x * len(self.problem)

 model = Classifier()
+model.problem = "single_label"
 model.compile(backend="eager")
 print(model(torch.ones(2)), model(torch.ones(2)))
"""


def advise(found: Recompiles, context: Context) -> Advice | None:
    first = found.changes[0].failure
    if found.call.is_generating and not found.value.name.startswith("self."):
        return None  # Each generate() makes its own cache, which must begin empty.
    if found.is_assigned_inside and found.value.name.startswith("self.") and _is_rebuilt_on_demand(found, context):
        fix = "make one uncompiled call with the largest input first, or build it for the largest size in __init__"
        return Advice(fix, "it is built again when an input outgrows it", related=((found.assigned, "sets it"),))
    if not (
        found.is_assigned_inside and len(found.changes) == 1 and first.old in ("None", "absent", "False", "True", "0")
    ):
        return None
    if first.old == "0" and found.value.aspect == "value":
        return None
    name = (
        found.value.name.replace("self.", "the module's ", 1)
        if found.value.name.startswith("self.")
        else found.value.name
    )
    value = f" to {first.new}" if first.new and first.new[0] in "'\"" else ""
    fix = f"set {name}{value} before the first compiled call, or make one uncompiled call first"
    stores = [context.quoted(place) for place in stores_of(context, words_of(found.value.name)[-1])] if value else []
    store = next((place for place in stores if place and (first.new or "")[1:-1] in place.code), found.assigned)
    return Advice(fix, "the first call sets it", related=((store, "sets it"),))


def _is_rebuilt_on_demand(found: Recompiles, context: Context) -> bool:
    """Say whether the assignment stands under a test such as `if length > self.max_length`."""
    match context.site(found.assigned).path[-2:]:
        case [ast.If(test), ast.Assign()]:
            comparisons = (node for node in ast.walk(test) if isinstance(node, ast.Compare))
            return any(
                isinstance(each.ops[0], ast.Gt | ast.Lt | ast.GtE | ast.LtE) and "self." in ast.unparse(each)
                for each in comparisons
            )
    return False
