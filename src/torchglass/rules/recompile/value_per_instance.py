"""Modules of one class share their compiled code, and each has its own value, such as its layer's number.

Each value then needs a variant. This shows where blocks are compiled one by one, or after a graph break in the loop
over them.
"""

from __future__ import annotations

import ast

from torchglass.analysis.syntax import brief
from torchglass.analysis.uses import Role
from torchglass.analysis.writes import stores_of
from torchglass.rules.advice import Advice
from torchglass.rules.context import Context
from torchglass.rules.recompile import Recompiles

EXAMPLE = """
 import torch

 class Block(torch.nn.Module):
     def __init__(self, depth):
         super().__init__()
-        self.depth = depth
+        self.register_buffer("depth", torch.tensor(depth))

     def forward(self, x):
         return x / self.depth  # reported

 print([torch.compile(Block(depth), backend="eager")(torch.ones(1)) for depth in (2, 3, 4)])
"""
LOOKALIKES = (
    {
        ('print([torch.compile(Block(depth), backend="eager")(torch.ones(1)) for depth in (2, 3, 4)])'): (
            'block = Block(1)\nblock.compile(backend="eager")\nfor depth in (2, '
            "3):\n    vars(block).update(depth=depth)\n    block(torch.ones(1))"
        )
    },
)


def advise(found: Recompiles, context: Context) -> Advice | None:
    if found.value.aspect not in ("value", "type", "identity") or not found.is_attribute or found.is_assigned_inside:
        return None
    program, name = context.program, found.last_word
    is_fixed = not found.assigned and not stores_of(program, name) and bool(stores_of(program, name, at_creation=True))
    if not (is_fixed if found.has_other_instances is None else found.has_other_instances):
        return None
    meaning = "each module of this class has its own, and they share their compiled code"
    if found.value.aspect != "value":
        return found.unavoidable(
            context, "they compute different things, so each needs a variant", meaning, is_normal=True
        )
    lookup = next((use.node for use in found.uses if isinstance(use.node, ast.Subscript)), None)
    if lookup and found.reader.is_own:
        what = brief(lookup, "what it selects")
        return Advice(f"have the caller pass `{what}` in, in place of looking it up here", meaning)
    if found.uses and all(use.role is Role.ARITHMETIC for use in found.uses) and found.reader.is_own:
        fix = (
            f'keep it in a buffer: register_buffer("{name}", torch.tensor(value), persistent=False). '
            "Converting the module to half precision then rounds it"
        )
        return Advice(fix, meaning)
    fix = "compile the module that contains them all, with no graph break in its loop. Otherwise each needs a variant"
    return found.unavoidable(context, fix, meaning)._replace(
        besides="compile the module that contains them all, with no graph break in its loop"
    )
