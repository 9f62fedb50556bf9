"""A branch skips the work for an empty selection, as for an expert that got no token.

Operations on an empty tensor do nothing, so the test can go. Only a reduction such as `max` or `mean` needs it.
"""

from __future__ import annotations

import ast
import re

from torchglass.diagnosis.compile_context import Context
from torchglass.diagnosis.findings import Advice
from torchglass.diagnosis.rules.detectors.breaks import Break
from torchglass.diagnosis.rules.detectors.data_values import made_at
from torchglass.diagnosis.sites import Site
from torchglass.diagnosis.syntax import last_name
from torchglass.formats.breaks import BreakType

EXAMPLE = """
 import torch

 torch._dynamo.config.capture_dynamic_output_shape_ops = True

 @torch.compile(backend="eager")
 def step(x, routes):
     out = torch.zeros_like(x)
     for expert in range(2):
         rows = torch.where(routes == expert)[0]
-        if rows.numel() == 0:  # reported
-            continue
         out.index_add_(0, rows, x[rows] * (expert + 2))
     return out

 print(step(torch.ones(4), torch.tensor([0, 0, 0, 0])))
"""

SETTING = "torch._dynamo.config.capture_dynamic_output_shape_ops = True"
NEED_AN_ELEMENT = ("max", "min", "amax", "amin", "argmax", "argmin", "mean", "std", "var", "median")


def advise(found: Break, context: Context) -> Advice | None:
    statement = found.site.statement
    if not (found.is_a(BreakType.BRANCH) and isinstance(statement, ast.If) and (rest := skipped_work(found.site))):
        return None
    called = {last_name(node.func) for each in rest for node in ast.walk(each) if isinstance(node, ast.Call)}
    if called.intersection(NEED_AN_ELEMENT):
        return None
    fix = "drop the test, and always do the work: on an empty selection it changes no output"
    if not context.setting(found.compile, "capture_dynamic_output_shape_ops"):
        fix += f". The selection itself needs {SETTING}"
    fix += ". In training, an idle expert then gets a zero gradient in place of none, so momentum or decay moves it"
    return Advice(
        fix, "it tests whether a selection is empty", related=((made_at(found.compile), "makes the selection"),)
    )


def skipped_work(site: Site) -> list[ast.stmt]:
    """Return the statements that an `if` in a loop runs only for a selection that is not empty."""
    statement, loop = site.statement, site.path[-2] if len(site.path) > 1 else None
    if not (isinstance(statement, ast.If) and isinstance(loop, ast.For)) or statement.orelse:
        return []
    test = ast.unparse(statement.test)
    amount = r"(.*\.(numel\(\)|shape\[0\]|size\(0\)|sum\(\)(\.item\(\))?)|len\(.*\))"
    if re.fullmatch(rf"{amount} == 0|not ({amount}|.*\.any\(\))", test) and isinstance(statement.body[0], ast.Continue):
        return loop.body[loop.body.index(statement) + 1 :] if statement in loop.body else []
    is_for_some = re.fullmatch(rf"{amount}( > 0| != 0)?|.*\.any\(\)", test)
    selects = any(isinstance(node, ast.Subscript) for each in statement.body for node in ast.walk(each))
    return statement.body if is_for_some and selects else []
