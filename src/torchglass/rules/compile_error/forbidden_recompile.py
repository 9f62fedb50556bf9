"""A call needed a compile under the stance `fail_on_recompile`."""

from __future__ import annotations

from torchglass.formats.errors import Fault
from torchglass.formats.guard_failures import parse_guard_failure
from torchglass.formats.guarded_values import change_in
from torchglass.rules.advice import Advice
from torchglass.rules.compile_error import CompileError
from torchglass.rules.context import Context

EXAMPLE = """
 import torch

 @torch.compile(backend="eager")
 def step(x):
     return x * 2

-step(torch.ones(2))
+step(torch.ones(3))
 torch.compiler.set_stance("fail_on_recompile")
 print(step(torch.ones(3)))  # reported
"""
LOOKALIKES = ({"fail_on_recompile": "eager_on_recompile"},)


def advise(error: CompileError, context: Context) -> Advice | None:
    if error.text.fault is not Fault.FORBIDDEN_RECOMPILE:
        return None
    reasons = error.text.reasons
    what = "no earlier call had compiled this function"
    if reasons:
        change = change_in(parse_guard_failure(reasons[0]))
        what = f"{change.value} changed" + (f" from {change.old} to {change.new}" if change.old and change.new else "")
    fix = "warm up with an input like this one before setting the stance, or keep what changed the same"
    return Advice(fix, f"the stance is fail_on_recompile, and {what}")
