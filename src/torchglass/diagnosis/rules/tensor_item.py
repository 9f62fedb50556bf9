"""`.item()`, `float()` or `int()` takes a number out of a tensor, which by default ends the graph.

The fix depends on what the number is for. `capture_scalar_outputs` keeps it in the graph as a symbol, which serves for
arithmetic and for sizes, but not for a branch or a loop.

A Python number has double precision, and a tensor computes in its own dtype: 1e-8 is zero in float16, and 200 is
negative in int8. `.double()` in place of `.item()` keeps the precision.
"""

from __future__ import annotations

import ast

from torchglass.diagnosis.compile_context import Context
from torchglass.diagnosis.findings import Advice
from torchglass.diagnosis.rules.detectors.breaks import Break
from torchglass.diagnosis.sites import Role, Use
from torchglass.diagnosis.syntax import last_name
from torchglass.formats.breaks import BreakType

EXAMPLE = """
 import torch

 @torch.compile(backend="eager")
 def step(x):
-    peak = x.abs().max().item()  # reported
+    peak = x.abs().max()
     return x / peak

 print(step(torch.ones(4)))
"""

SETTING = "torch._dynamo.config.capture_scalar_outputs = True"
_NARROW = "If it can be float16 or a small integer type, compute in a wider dtype, since a constant may not fit"
_MEANING = "it reads a tensor's value as a Python number"


def advise(found: Break, context: Context) -> Advice | None:
    if not found.is_a(BreakType.ITEM):
        return None
    calls = found.site.calls("item") or found.site.calls("int", "float", "bool")
    name = str(last_name(calls[0].func)) if calls else ""
    uses = found.site.uses(*calls)
    roles = {use.role for use in uses}
    drop = "drop .item()" if name == "item" else f"drop {name}()" if name else "keep the value a tensor"
    if decides := next((use for use in uses if use.role in (Role.TEST, Role.LOOP_BOUND)), None):
        return _for_a_decision(found, context, decides, drop)._replace(name=name)
    if roles == {Role.KEPT}:
        fix = f"{drop}: return the tensor, detached, and convert, store or log it outside the compiled function"
        return Advice(fix, _MEANING, name)
    if roles - {Role.KEPT} == {Role.ARITHMETIC}:
        fix = (
            f"{drop}, since the arithmetic works on the tensor. If it has a gradient, write .detach() in its place. "
            f"{_NARROW}"
        )
        return Advice(fix, _MEANING, name, settings=(SETTING,))
    if Role.SIZE in roles or (not calls and any(isinstance(node, ast.Slice) for node in found.site.nodes)):
        fix = f"set {SETTING}, so that the size is a symbol. Or keep the full size, and mask what is not needed"
        return Advice(fix, f"{_MEANING}, for a size or an index", name, settings=(SETTING,))
    return Advice(f"keep the value a tensor, or set {SETTING}", _MEANING, name, settings=(SETTING,))


def _for_a_decision(found: Break, context: Context, use: Use, drop: str) -> Advice:
    """Give the advice for the branch or the loop, since capturing the number would only move the break there."""
    as_branch = found.reason._replace(type=BreakType.BRANCH, context="")
    there = context.advise("graph_break", found._replace(reason=as_branch, site=context.site(use.place)))
    what = "a loop" if there.rule == "tensor-loop" else "a branch"
    is_here = found.site.place is not None and use.place.line == found.site.place.line
    fix = there.fix if what == "a loop" else f"{drop}, and {'' if is_here else f'at line {use.place.line} '}{there.fix}"
    fix += "" if what == "a loop" else f". {_NARROW}"
    return Advice(fix, f"{_MEANING}, for {what}", related=((use.place, "decides on that number"),))
