"""`.tolist()` takes numbers out of a tensor, which ends the graph."""

from __future__ import annotations

from torchglass.analysis import uses
from torchglass.analysis.uses import Role
from torchglass.formats.breaks import BreakType
from torchglass.rules import settings
from torchglass.rules.advice import Advice, Edits
from torchglass.rules.context import Context
from torchglass.rules.graph_break import Break, empty_skip, known_values

EXAMPLE = """
 import torch

 @torch.compile(backend="eager")
 def step(x):
-    return (x * 2).tolist()  # reported
+    return x * 2

-print(step(torch.ones(4)))
+print(step(torch.ones(4)).tolist())
"""
LOOKALIKES = ({"(x * 2).tolist()": "(x * 2).sum().item()"},)

_MEANING = "tolist() reads a tensor's values as Python numbers"


def advise(found: Break, context: Context) -> Advice | None:
    calls = found.site.calls("tolist")
    if not (found.is_a(BreakType.TOLIST) or (calls and found.is_a(BreakType.ITEM, BreakType.DATA_DEPENDENT_VALUE))):
        return None
    roles = {use.role for use in uses.of(found.site, *calls)}
    # Dynamo captures only whole numbers, and can then neither branch on one nor loop over their count.
    is_of_floats = found.is_a(BreakType.TOLIST)
    capture = settings.declared(context, found.compile, settings.CAPTURE_NUMBERS, why="so that the numbers are symbols")
    in_python = Edits.of(known_values.edits(found.site))
    edits = Edits.of(
        in_python.found, empty_skip.visit_all(found, context), () if is_of_floats or Role.TEST in roles else capture
    )
    if roles <= {Role.KEPT} and not in_python.found:
        fix = "keep the values in a tensor, and call tolist() on the compiled function's result"
        return Advice(fix, _MEANING, "tolist", edits, is_told_first=True)
    fix = (
        "work on the whole tensor, with indexing or a mask. If the values are known before the call, "
        "pass them as a list"
    )
    return Advice(fix, _MEANING, "tolist", edits)
