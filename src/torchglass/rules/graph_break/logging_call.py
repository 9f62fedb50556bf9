"""A call to a logger or to `warnings` is a side effect, which a graph cannot hold."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from torchglass.analysis import NotApplicable, effects
from torchglass.analysis.names import function_name, qualified
from torchglass.analysis.syntax import calls_in
from torchglass.formats.breaks import BreakType
from torchglass.rules import settings
from torchglass.rules.advice import Advice, Edits
from torchglass.rules.context import Context
from torchglass.rules.edits import Anchor, Edit, Guard, edit_at
from torchglass.rules.graph_break import Break
from torchglass.rules.settings import Setting

EXAMPLE = """
 import torch
 import logging

 log = logging.getLogger("example")

 @torch.compile(backend="eager")
 def step(x):
     x = x + 1
-    log.debug("scaling")  # reported
+    if not torch.compiler.is_compiling():
+        log.debug("scaling")
     return x * 2

 print(step(torch.ones(4)))
"""
LOOKALIKES = ({'log.debug("scaling")': "log = x.log().sum().item()"},)

NOT_COMPILING = "not torch.compiler.is_compiling()"
CAVEAT = "compiled calls no longer log this"


def advise(found: Break, context: Context) -> Advice | None:
    if not (
        found.is_a(BreakType.LOGGER) or found.callee.endswith("warnings.warn") or found.callee.startswith("logging.")
    ):
        return None
    fix = "move it out of the compiled function"
    edits = Edits.of(skip_when_compiled(found, context), _ignored(found, context))
    by_hand = f"{fix}. Or put it under `if {NOT_COMPILING}:`, which drops the message from compiled calls"
    return Advice(by_hand, "logging cannot be traced", edits=edits, besides=fix)


def skip_when_compiled(found: Break, context: Context) -> Iterator[Edit]:
    """Put a call of a logger, or an `if` that only logs, under a test."""
    site, statement = found.site, found.site.statement
    lines = [*statement.body, *statement.orelse] if isinstance(statement, ast.If) else [statement]
    calls = [each.value for each in lines if isinstance(each, ast.Expr) and isinstance(each.value, ast.Call)]
    # Dynamo has said so of the call at which it stood.
    is_confirmed = not found.is_a(BreakType.BRANCH) and len(calls) == 1
    are_logs = all(effects.logs(site, call) or effects.looks_like_logging(call) for call in calls)
    if statement is None or len(calls) < len(lines) or not (is_confirmed or are_logs):
        return
    if any(qualified(call.func) == "builtins.print" for call in calls):
        raise NotApplicable("whether it prints depends on a tensor's value")
    parts = [part for call in calls for part in (*call.args, *call.keywords)] + [getattr(statement, "test", ast.Pass())]
    if effects.of(site, *parts) or any(isinstance(node, ast.NamedExpr) for part in parts for node in ast.walk(part)):
        raise NotApplicable("what it logs comes from a call that may have an effect")
    if other := next((call for call in calls if not is_confirmed and not effects.logs(site, call)), None):
        raise NotApplicable(f"{ast.unparse(other.func)} may do more than log")
    yield edit_at(site, "log only when not compiled", Guard(Anchor.of(statement), NOT_COMPILING), caveats=[CAVEAT])


def _ignored(found: Break, context: Context) -> Iterator[Edit]:
    calls = [call for call in calls_in(found.site.statement or ast.Pass()) if effects.looks_like_logging(call)]
    if calls and found.reason.setting.startswith("torch._dynamo.config.ignore_"):
        statement = f"{found.reason.setting}.add(logging.Logger.{function_name(calls[0])})"
        setting = Setting(statement, "compiled code no longer logs with this method, on any logger", "logging")
        yield from settings.declared(context, found.compile, setting)
