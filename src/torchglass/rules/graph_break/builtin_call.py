"""A function that is written in C has no bytecode for Dynamo to trace."""

from __future__ import annotations

from torchglass.dump.facts import TENSOR
from torchglass.formats.breaks import BreakType
from torchglass.rules.advice import Advice, Edits
from torchglass.rules.context import Context
from torchglass.rules.graph_break import Break, hoisting, twins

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
LOOKALIKES = ({"started = time.perf_counter()": "started = x.sum().item()"},)


def advise(found: Break, context: Context) -> Advice | None:
    if not (found.reason.subject and (found.reason.is_in_c or found.is_a(BreakType.BUILTIN, BreakType.CLOCK))):
        return None
    name = found.reason.subject if found.is_inside_torch else found.callee.removeprefix("builtins.")
    edits = Edits.of(twins.edits(found.site), hoisting.edits(found.site))
    if name.startswith("time."):
        return Advice("take the time outside the compiled function, around its call", f"{name} cannot be traced", name)
    if name in ("str", "repr", "format"):
        fix = "return the tensor, and turn it into text outside the compiled function"
        return Advice(fix, f"{name}() of a tensor cannot be traced", name)
    if not found.reason.is_in_c and found.has_operand(TENSOR):
        fix = f"use a tensor operation in place of {name}, or compute this outside the compiled function"
        return Advice(fix, f"{name} of a tensor cannot be traced", name, edits)
    fix = "call it outside the compiled function and pass in the result"
    if found.has_operand(TENSOR) or found.frame is None:
        fix += ". If it computes on tensors, wrap it with torch.library.custom_op"
    return Advice(fix, f"{name} cannot be traced", name, edits)
