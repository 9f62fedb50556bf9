"""A condition tests a tensor's value, which Dynamo does not know while it traces.

`torch.where` computes both sides, so each must be safe for every input, and so must its gradient. `torch.cond` runs
only one, but its sides must be functions without side effects that return tensors of one shape.
"""

from __future__ import annotations

import ast

from torchglass.diagnosis.compile_context import Context
from torchglass.diagnosis.findings import Advice
from torchglass.diagnosis.rules.detectors.breaks import Break
from torchglass.diagnosis.rules.detectors.data_values import made_at
from torchglass.diagnosis.sites import Site, only_logs
from torchglass.diagnosis.syntax import last_name
from torchglass.formats.breaks import BreakType

EXAMPLE = """
 import torch

 @torch.compile(backend="eager")
 def step(x):
     x = x + 1
-    if x.sum() > 0:  # reported
-        return x.sin()
-    return x.cos()
+    return torch.where(x.sum() > 0, x.sin(), x.cos())

 print(step(torch.ones(4)))
"""

_STEPS = ("step", "backward", "zero_grad", "save")


def advise(found: Break, context: Context) -> Advice | None:
    if not found.is_a(BreakType.BRANCH):
        return None
    is_a_number = "SymNode" in found.reason.context
    meaning = "it branches on " + ("a number that comes from a tensor" if is_a_number else "the value of a tensor")
    related = ((made_at(found.compile) if is_a_number else None, "makes that number"),)
    fix = _fix(found.site)
    if is_a_number:
        fix = (
            "if the outcome is always the same, say so with torch._check(condition) before it. "
            f"Otherwise keep the number a tensor, and {fix}"
        )
    return Advice(fix, meaning, related=related)


def _fix(site: Site) -> str:
    statement = site.statement
    logic = [node for node in site.nodes if isinstance(node, ast.BoolOp | ast.Not)]
    is_chained = any(isinstance(node, ast.Compare) and len(node.ops) > 1 for node in site.nodes)
    choices = [node for node in site.nodes if isinstance(node, ast.IfExp)]
    operators = (
        "write &, | and ~ in place of `and`, `or`, `not` and chained comparisons, which ask for a tensor's value. "
        "Each operand must have the dtype bool"
    )
    if not isinstance(statement, ast.If) and not choices:
        if logic or is_chained:
            return operators
        if any(isinstance(call.func, ast.Name) for call in site.calls("max", "min", "any", "all", "sorted")):
            return "use torch.maximum, torch.minimum or a reduction in place of Python's own, which compares values"
        return "compute this with tensor operations, so that Python needs no tensor's value"
    also = f". In the condition, {operators}" if logic or is_chained else ""
    if not isinstance(statement, ast.If):
        return (
            "write torch.where(condition, a, b) in place of `a if condition else b`. "
            f"If a side or its gradient is not valid for every input, use torch.cond{also}"
        )
    sides = [*statement.body, *statement.orelse]
    if only_logs(sides):
        return "return the condition as a tensor, and test and log it outside the compiled function"
    if _has_an_effect([*sides, *_skipped_by(statement, site)]):
        return "take this decision outside the compiled function: a side of it has an effect that a graph cannot hold"
    if _called(sides).intersection(("nan_to_num", "clamp", "clip", "masked_fill")) and not statement.orelse:
        return (
            "drop the test and always apply what it guards, if that leaves other values as they are. "
            "Otherwise choose with torch.where"
        )
    return (
        "compute both sides and choose with torch.where. If a side is costly, or not valid for every input, "
        f"or its gradient is not, use torch.cond{also}"
    )


def _skipped_by(statement: ast.If, site: Site) -> list[ast.stmt]:
    """Return the rest of the block if the `if` leaves it, since that is then its other side."""
    leaves = isinstance(statement.body[-1], ast.Return | ast.Continue | ast.Break)
    blocks = (getattr(site.parents.get(statement), name, []) for name in ("body", "orelse", "finalbody"))
    return next((block[block.index(statement) + 1 :] for block in blocks if leaves and statement in block), [])


def _called(statements: list[ast.stmt]) -> set[object]:
    return {last_name(node.func) for each in statements for node in ast.walk(each) if isinstance(node, ast.Call)}


def _has_an_effect(statements: list[ast.stmt]) -> bool:
    raises = any(isinstance(node, ast.Raise) for each in statements for node in ast.walk(each))
    return raises or not _called(statements).isdisjoint((*_STEPS, "append", "print"))
