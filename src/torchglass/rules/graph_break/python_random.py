"""A random number from Python or NumPy is needed as a value, which differs in each call.

A graph cannot hold the draw, and the code after it may be compiled again for each number.
"""

from __future__ import annotations

import ast

from torchglass.analysis import uses
from torchglass.analysis.names import qualified
from torchglass.analysis.uses import Role
from torchglass.formats.breaks import BreakType
from torchglass.rules.advice import Advice
from torchglass.rules.context import Context
from torchglass.rules.graph_break import Break

EXAMPLE = """
 import torch
 import numpy

 @torch.compile(backend="eager")
 def step(x, flip=None):
     x = x + 1
-    if numpy.random.rand() < 2:  # reported
+    if flip:
         x = x.flip(0)
     return x

-print(step(torch.arange(4.0)))
+print(step(torch.arange(4.0), numpy.random.rand() < 2))
"""
LOOKALIKES = ({"numpy.random.rand()": "random.sum()", "x = x + 1": "random = x + 1"},)

_GENERATORS = ("random.", "_random.", "numpy.random.", "torch._numpy.random.")


def advise(found: Break, context: Context) -> Advice | None:
    calls = [node for node in found.site.nodes if isinstance(node, ast.Call)]
    draws = [call for call in calls if qualified(call.func).startswith(_GENERATORS)]
    is_about_it = found.is_a(BreakType.NUMPY, BreakType.DATA_DEPENDENT_VALUE, BreakType.BRANCH, BreakType.ITEM)
    if not (found.callee.startswith((*_GENERATORS, "Random.")) or (draws and is_about_it)):
        return None
    decides = any(use.role in (Role.TEST, Role.LOOP_BOUND) for use in uses.of(found.site, *draws))
    how = "pass in the decision, as a bool" if decides else "pass it in as a tensor"
    name = (qualified(draws[0].func) if draws else found.callee).removesuffix(".<method>")
    return Advice(
        f"draw the number outside the compiled function, and {how}", f"the number from {name}() cannot be traced"
    )
