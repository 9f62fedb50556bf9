"""The compiler has to decide a condition on a number that comes from a tensor's data.

It knows that number only as a symbol, such as `u0`. `torch._check` tells it what is always true, and checks that at
run time.
"""

from __future__ import annotations

import ast
import re

from torchglass.analysis.sites import Site
from torchglass.formats.errors import Fault
from torchglass.formats.stacks import Place, nearest_of_user
from torchglass.rules.advice import Advice, Edits
from torchglass.rules.compile_error import CompileError
from torchglass.rules.context import Context
from torchglass.rules.data_values import made_at
from torchglass.rules.graph_break import empty_skip

EXAMPLE = """
 import torch

 class Head(torch.nn.Module):
     def forward(self, x):
         kept = x[x > 0]
-        if kept.shape[0] == 0:  # reported
-            return x.sum()
         return kept.sum()

 print(torch.export.export(Head(), (torch.ones(4),)).module()(torch.ones(4)))
"""
LOOKALIKES = ({"kept.shape[0] == 0": "x.shape[0] == 0"},)

_RELATIONS = {"Eq": "==", "Ne": "!="}


def advise(error: CompileError, context: Context) -> Advice | None:
    if error.text.fault not in (Fault.DATA_DEPENDENT, Fault.DATA_DEPENDENT_NUMBER):
        return None
    origin = made_at(error.compile, error.text.subject)
    condition = _in_the_programs_words(error.text.subject, context.site(origin))
    site = context.site(nearest_of_user(error.stack))
    related = ((origin, "makes that value"),)
    if error.text.fault is Fault.DATA_DEPENDENT_NUMBER:
        fix = (
            "give what this line counts or loops over a size that does not depend on the data, such as its largest, "
            "or keep this function out of the graph. torch._check helps only if it is always the same number"
        )
        meaning = "this line needs a plain Python integer, such as a length, and it depends on a tensor's data"
        return Advice(fix, meaning, edits=_edits(error, context, site, origin), related=related)
    fix = f"if `{condition}` is always true, or always false, state that with torch._check(...) before this line"
    if isinstance(site.statement, ast.If | ast.While):
        fix += ". If it varies, do without the branch, or use torch.cond"
    meaning = f"whether {condition} depends on a tensor's data" + (
        "" if error.type else ", and draft_export went by the example"
    )
    return Advice(fix, meaning, edits=_edits(error, context, site, origin), related=related)


def _edits(error: CompileError, context: Context, site: Site, origin: Place | None) -> Edits:
    """Ask for those of the branch, and of the line that makes the value."""
    found = error.as_break(context)
    as_branch = context.advise("graph_break", found.as_branch(found.site if found.frame else site))
    return Edits.of(empty_skip.visit_all(found.as_branch(context.site(origin)), context), as_branch.edits.again())


def _in_the_programs_words(condition: str, origin: Site) -> str:
    if match := re.fullmatch(r"(Eq|Ne)\((.*), ([^,]*)\)", condition):
        condition = f"{match[2]} {_RELATIONS[match[1]]} {match[3]}"
    symbols = set(re.findall(r"\b(?:u|zuf)\d+", condition))
    # The variable has that value only if nothing else assigns it.
    stores = [
        node.id
        for node in ast.walk(origin.function or ast.Pass())
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
    ]
    match origin.statement if origin.function and len(symbols) == 1 else None:
        case ast.Assign([ast.Name(name)], ast.Call(ast.Attribute(_, "item"))) if stores.count(name) == 1:
            return condition.replace(symbols.pop(), name)
        case ast.Assign([ast.Name(name)], ast.Subscript()) if stores.count(name) == 1:
            return condition.replace(symbols.pop(), f"len({name})")
    return condition
