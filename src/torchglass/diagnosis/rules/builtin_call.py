"""A function that is written in C has no bytecode for Dynamo to trace."""

from __future__ import annotations

from torchglass.diagnosis.compile_context import Context
from torchglass.diagnosis.findings import Advice
from torchglass.diagnosis.rules.detectors.breaks import Break
from torchglass.formats.breaks import BreakType

EXAMPLE = """
 import torch
 import time

 @torch.compile(backend="eager")
 def step(x):
-    started = time.perf_counter()  # reported
     return x * 2

+started = time.perf_counter()
 print(step(torch.ones(4)))
"""


def advise(found: Break, context: Context) -> Advice | None:
    name = found.reason.subject
    is_in_c = found.is_a(BreakType.SKIPPED_FUNCTION) and "builtin" in (found.reason.explanation or "")
    if not (name and (is_in_c or found.is_a(BreakType.BUILTIN, BreakType.CLOCK))):
        return None
    if name.startswith("time."):
        return Advice("take the time outside the compiled function, around its call", f"{name} cannot be traced", name)
    if name in ("str", "repr", "format"):
        return Advice(
            "return the tensor, and turn it into text outside the compiled function",
            f"{name}() of a tensor cannot be traced",
            name,
        )
    if not is_in_c and "Tensor" in found.reason.context:
        return Advice(
            f"use a tensor operation in place of {name}, or compute this outside the compiled function",
            f"{name} of a tensor cannot be traced",
            name,
        )
    fix = (
        "call it outside the compiled function and pass in the result. If it computes on tensors, "
        "wrap it with torch.library.custom_op"
    )
    return Advice(fix, f"{name} cannot be traced", name)
