"""By default, Dynamo does not trace `backward()`. AOTAutograd compiles the backward from the forward's graph.

From torch 2.13 on, `torch._dynamo.config.trace_autograd_ops = True` has it traced.
"""

from __future__ import annotations

from collections.abc import Iterator

from torchglass.formats.breaks import BreakType
from torchglass.rules import settings
from torchglass.rules.advice import Advice, Edits
from torchglass.rules.context import Context
from torchglass.rules.edits import Edit
from torchglass.rules.graph_break import Break
from torchglass.rules.settings import Setting

EXAMPLE = """
 import torch

 weight = torch.ones(4, requires_grad=True)

 @torch.compile(backend="eager")
 def step(x):
     loss = (weight * x).sum()
-    loss.backward()  # reported
     return loss

-step(torch.ones(4))
+step(torch.ones(4)).backward()
 print(weight.grad)
"""
LOOKALIKES = ({"loss.backward()": "backward = loss.item()"},)

_TRACING = Setting(
    "torch._dynamo.config.trace_autograd_ops = True",
    "a second backward from a tensor that the function returns raises, and hooks on gradients run inside the graph",
)


def advise(found: Break, context: Context) -> Advice | None:
    if not found.is_a(BreakType.BACKWARD):
        return None
    fix = "return the loss, and call backward() outside the compiled function. The backward is compiled all the same"
    edits = Edits.of(trace_autograd(found, context))
    if edits.found:
        fix += f". Or {_TRACING}, which traces backward() too"
    return Advice(
        fix,
        "backward() is not traced by default" if edits.found else "backward() cannot be traced here",
        "backward",
        edits,
        is_told_first=True,
    )


def trace_autograd(found: Break, context: Context) -> Iterator[Edit]:
    if context.setting(found.compile, "trace_autograd_ops") is False and context.release >= (2, 13):
        yield from settings.declared(context, found.compile, _TRACING)
