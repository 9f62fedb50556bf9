"""A function, a class or another object that Dynamo knows by its identity was replaced."""

from __future__ import annotations

from torchglass.rules.advice import Advice
from torchglass.rules.context import Context
from torchglass.rules.recompile import Recompiles

EXAMPLE = """
 import torch

+class Options:
+    scale = 2

 @torch.compile(backend="eager")
 def step(x, options):
     return x * options.scale  # reported

 for _ in range(2):
-    class Options:
-        scale = 2
     print(step(torch.ones(2), Options()))
"""
LOOKALIKES = (
    {
        "    class Options:\n        scale = 2\n": "    Options.scale += 1\n",
        "@torch.compile": "class Options:\n    scale = 2\n\n@torch.compile",
    },
)

_FIXES = {
    "identity": "create {name} once and reuse it, or choose between its values outside the compiled function",
    "type": (
        "if the class of {name} is made in a function or a loop, define that class once. "
        "Otherwise each class needs a variant"
    ),
}


def advise(found: Recompiles, context: Context) -> Advice | None:
    fix = _FIXES.get(found.value.aspect)
    return Advice(fix.format(name=found.value.name)) if fix else None
