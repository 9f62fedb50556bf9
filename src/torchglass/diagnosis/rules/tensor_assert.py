"""A check reads a tensor's value, and only raises.

`torch._assert_async` keeps the check in the graph. It raises a RuntimeError, and on a GPU it ends the process's use of
the device. Inductor deletes it in torch 2.8 and on ROCm. There, set `capture_scalar_outputs` and write
`torch._check(condition.long().item() == 1)`.
"""

from __future__ import annotations

import ast

from torchglass.diagnosis.compile_context import Context
from torchglass.diagnosis.findings import Advice
from torchglass.diagnosis.rules.detectors.breaks import Break
from torchglass.diagnosis.sites import brief, only_logs
from torchglass.formats.breaks import BreakType

EXAMPLE = """
 import torch

 @torch.compile(backend="eager")
 def step(x):
     x = x + 1
-    if (x == 0).any():  # reported
-        raise ValueError("a value is zero")
+    torch._assert_async(~(x == 0).any(), "a value is zero")
     return 1 / x

 print(step(torch.ones(4)))
"""

_DROPPED = "In torch 2.8 and on ROCm Inductor drops it, so there check outside the compiled function"


def advise(found: Break, context: Context) -> Advice | None:
    if not found.is_a(BreakType.BRANCH, BreakType.DATA_DEPENDENT_VALUE):
        return None
    match found.site.statement:
        case ast.Assert(test):
            condition = brief(test, "condition")
        case ast.If(test, [*logs, ast.Raise()], []) if only_logs(logs):
            condition = f"torch.logical_not({brief(test, 'condition')})"
        case _:
            return None
    if "SymNode" in found.reason.context and not found.site.calls("item"):
        return Advice(
            "state it with torch._check(condition), which stays in the graph",
            "it checks a number that comes from a tensor",
        )
    if found.site.calls("item", "allclose", "equal") or _is_python_logic(test):
        condition = "condition"
    fix = f"write torch._assert_async({condition}, message), which stays in the graph and raises a RuntimeError"
    how = (
        "The condition must be a tensor, made with & and |"
        if condition == "condition"
        else "The message must be a constant"
    )
    return Advice(f"{fix}. {how}. {_DROPPED}", "it checks the value of a tensor, and only raises")


def _is_python_logic(test: ast.expr) -> bool:
    return any(isinstance(node, ast.BoolOp | ast.Not) for node in ast.walk(test))
