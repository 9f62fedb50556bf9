"""A function under `torch.compiler.disable` runs eagerly, so the graph ends before the call."""

from __future__ import annotations

import ast

from torchglass.analysis import syntax
from torchglass.analysis.syntax import FUNCTIONS, LOOPS, nodes_of
from torchglass.formats.breaks import BreakType
from torchglass.rules.advice import Advice
from torchglass.rules.context import Context
from torchglass.rules.graph_break import Break, bookkeeping_call

EXAMPLE = """
 import torch

-@torch.compiler.disable
 def wave(x):
     return x.sin()

 @torch.compile(backend="eager")
 def step(x):
     return wave(x + 1) * 2  # reported

 print(step(torch.ones(4)))
"""
LOOKALIKES = ({"@torch.compiler.disable": "@torch.no_grad()"},)

_MEANING = "it calls a function under torch.compiler.disable"


def advise(found: Break, context: Context) -> Advice | None:
    if not found.is_a(BreakType.DISABLED):
        return None
    if reason := _needs_to_be_disabled(found, context):
        return Advice(f"nothing needs to change: {reason}", _MEANING, is_normal=True)
    fix = (
        "unless it is there for a reason, remove that decorator. Or call the function before or after the compiled one"
    )
    return Advice(fix, _MEANING)


def _needs_to_be_disabled(found: Break, context: Context) -> str:
    site = found.site
    calls = (
        [site.node] if isinstance(site.node, ast.Call) else [each for each in site.nodes if isinstance(each, ast.Call)]
    )
    for called in filter(None, (context.program.definition(site.module, call) for call in calls if site.module)):
        if not isinstance(function := called.statement, FUNCTIONS) or called.place is None:
            continue
        callers = {
            call
            for each in context.history.compiles.values()
            for call in each.callers
            if call.file == called.place.file
        }
        has_a_loop = any(isinstance(node, LOOPS) for node in nodes_of(function))
        if has_a_loop and any(syntax.spans(function, call.line) for call in callers):
            return f"{function.name} loops over compiled code, and without the decorator Dynamo would unroll that loop"
        if bookkeeping_call.keeps_books(called, site):
            return f"{function.name} only keeps books, and without the decorator Dynamo would guard on them"
    return ""
