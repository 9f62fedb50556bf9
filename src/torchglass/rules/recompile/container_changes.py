"""A list, a dictionary or an object has other members than it had in an earlier call."""

from __future__ import annotations

import ast

from torchglass.rules.advice import Advice
from torchglass.rules.context import Context
from torchglass.rules.recompile import Recompiles

EXAMPLE = """
 import torch

 losses = []

 @torch.compile(backend="eager")
 def step(x):
-    losses.append(x.sum())  # reported
     return x.sum()

 for _ in range(3):
-    step(torch.ones(2))
+    losses.append(step(torch.ones(2)))
 print(losses)
"""
LOOKALIKES = ({"losses = []": "losses = torch.zeros(())", "losses.append": "losses.add_"},)

_FIXES = {
    "length": "if {name} holds tensors of one shape, pass them stacked into one. Otherwise each length needs a variant",
    "keys": "give {name} the same keys, in the same order, in every call",
    "presence": "if its absence means nothing, set {name} before the first call, and do not remove it",
}


def advise(found: Recompiles, context: Context) -> Advice | None:
    name, fix = found.value.name, _FIXES.get(found.value.aspect)
    if fix is None:
        return None
    if not found.is_assigned_inside:
        return Advice(fix.format(name=name))
    container = name.partition("[")[0]
    if _is_a_memo(found, context):
        fix = f"compute the item in every call, and do without {container}"
        return Advice(fix, "the compiled code keeps what it computed there")
    fix = f"return the new item, and add it to {container} outside the compiled function"
    return Advice(fix, "the compiled code adds to it")


def _is_a_memo(found: Recompiles, context: Context) -> bool:
    match context.site(found.assigned).path[-2:]:
        case [ast.If(ast.Compare(_, [ast.NotIn()], [tested])), ast.Assign([ast.Subscript(filled)])]:
            return ast.unparse(tested) == ast.unparse(filled)
    return False
