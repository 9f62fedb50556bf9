"""Dynamo cannot enter a context manager that is written in C, such as a lock, or that it did not see being made."""

from __future__ import annotations

from torchglass.analysis.syntax import brief
from torchglass.formats.breaks import BreakType
from torchglass.rules.advice import Advice
from torchglass.rules.context import Context
from torchglass.rules.graph_break import Break

EXAMPLE = """
 import torch
 import threading

 lock = threading.Lock()

 @torch.compile(backend="eager")
 def step(x):
-    with lock:  # reported
-        return x * 2
+    return x * 2

-print(step(torch.ones(4)))
+with lock:
+    print(step(torch.ones(4)))
"""
LOOKALIKES = ({"with lock:": "with torch.no_grad():"},)


def advise(found: Break, context: Context) -> Advice | None:
    if not (found.is_a(BreakType.CONTEXT_MANAGER)):
        return None
    fix = "move the `with` outside the compiled function, around its call"
    what, items = f"a {found.reason.subject or 'context manager'}", getattr(found.site.statement, "items", [])
    if found.reason.subject.startswith("_") and len(items) == 1:  # Such as contextlib's class, which says nothing.
        what = brief(items[0].context_expr, "the context manager")
    return Advice(fix, f"{what} cannot be entered while tracing")
