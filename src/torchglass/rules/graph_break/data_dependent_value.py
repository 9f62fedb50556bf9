"""Tracing needs a Python value that only a tensor's data can give.

`torch.equal`, `torch.allclose` and the functions of `math` return Python values. Each has a form that returns a
tensor.
"""

from __future__ import annotations

import ast
import dataclasses

from torchglass.analysis import conditions, uses
from torchglass.analysis.names import qualified
from torchglass.analysis.uses import Role
from torchglass.formats.breaks import BreakType
from torchglass.rules import settings
from torchglass.rules.advice import Advice, Edits
from torchglass.rules.context import Context
from torchglass.rules.data_values import made_at
from torchglass.rules.graph_break import (
    Break,
    data_dependent_operands,
    data_dependent_shape,
    tensor_branch,
    tensor_item,
    twins,
)

EXAMPLE = """
 import torch

 @torch.compile(backend="eager")
 def step(x):
-    return x * torch.equal(x, x.abs())  # reported
+    return x * (x == x.abs()).all()

 print(step(torch.ones(4)))
"""
LOOKALIKES = ({"torch.equal(": "torch.eq("},)

_AS_TENSORS = {"equal": "(a == b).all()", "allclose": "torch.isclose(a, b).all()", "is_nonzero": "a != 0"}


def advise(found: Break, context: Context) -> Advice | None:
    if not found.is_a(BreakType.DATA_DEPENDENT_VALUE):
        return None
    site, name = found.site, found.reason.subject
    meaning = "a size, an index or a condition depends on the value of a tensor"
    if name in _AS_TENSORS:
        test = next((use for use in uses.of(site, *site.calls(name)) if use.role is Role.TEST), None)
        is_here = test is not None and test.site.statement is site.statement
        edits = context.advise("graph_break", found.as_branch(site)).edits if is_here else Edits()
        fix = f"write {_AS_TENSORS[name]}, which is a tensor" + (
            ", and take the decision outside the compiled function" if test else ""
        )
        return Advice(fix, f"{name}() gives a Python bool that depends on the value of a tensor", name, edits)
    if site.node and conditions.is_a_search(site.node):
        edits = context.advise("graph_break", found.as_branch(site)).edits
        fix = "write (x == value).any(), which is a tensor, and take any decision outside the compiled function"
        return Advice(fix, "`in` gives a Python bool that depends on the values of a tensor", edits=edits)
    if found.frame and "JUMP" in found.frame.instruction:
        reason = found.reason._replace(type=BreakType.BRANCH, operands=frozenset(["torch.SymBool"]))
        return tensor_branch.advise(dataclasses.replace(found, reason=reason), context)
    calls = (qualified(node.func) for node in site.nodes if isinstance(node, ast.Call))
    from_math = found.callee if found.frame else next((each for each in calls if each.startswith("math.")), "")
    if from_math.startswith("math."):
        return Advice(f"use PyTorch's own function in place of {from_math}, which gives a tensor", meaning)
    capture = settings.declared(context, found.compile, settings.CAPTURE_NUMBERS)
    edits = Edits.of(
        twins.edits(site),
        data_dependent_shape.through_where(found, context),
        tensor_item.for_all_rows(found, context),
        data_dependent_operands.index_with_a_vector(found),
        data_dependent_operands.state_not_empty(found),
        capture,
    )
    if not settings.CAPTURE_NUMBERS.is_on(context, found.compile):
        fix = "pass a Python number where this line passes a tensor as a size or an index"
        return Advice(fix, meaning, edits=edits, besides=fix)
    fix = (
        "state what is always true of the number with torch._check(...) before this line, "
        "or keep the full size and mask"
    )
    return Advice(fix, meaning, edits=edits, related=((made_at(found.compile), "makes the number"),))
