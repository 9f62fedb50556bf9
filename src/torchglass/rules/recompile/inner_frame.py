"""A graph break left a helper as a frame of its own, and its callers give it different kinds of argument.

Without the break, each call is traced in line with the arguments that it has there. So the arguments are not at fault:
the first layer of a model rightly gets a tensor that needs no gradient, and the second one that does.
"""

from __future__ import annotations

import ast

from torchglass.analysis.syntax import Function, words_of
from torchglass.formats.files import is_library, package_of
from torchglass.rules.advice import Advice
from torchglass.rules.context import Context
from torchglass.rules.recompile import Recompiles

EXAMPLE = """
 import torch

 def shift(x, bias):
     return x.sin() if bias is None else x + bias  # reported

 @torch.compile(backend="eager")
 def step(x):
     for bias in (None, x):
-        torch._dynamo.graph_break()
         x = shift(x, bias)
     return x

 print(step(torch.ones(2)))
"""
LOOKALIKES = ({"for bias in (None, x):": "for bias in (x, x):"},)

_KINDS = ("requires_grad", "inference", "type", "rank", "dtype")


def advise(found: Recompiles, context: Context) -> Advice | None:
    if found.value.aspect not in _KINDS and {"None", "True", "False"}.isdisjoint(found.values):
        return None
    caller, function = context.compiled_caller(found.compile), context.history.function_of(found.compile)
    if not (caller and function and _is_an_argument(found, context.site(function.place).function)):
        return None
    callers = {str(context.compiled_caller(each)) for each in function.pieces.get(None, ())}
    if len(callers) < 2 and not context.site(caller).is_in_a_loop:
        return None
    cause = f"the graph break that keeps {found.function} a frame of its own"
    if is_library(caller.file):
        fix = f"{package_of(caller.file) or 'a library'} makes these calls, so one variant each comes with {cause}"
        return found.unavoidable(context, fix)._replace(related=((caller, "calls it"),))
    return Advice(
        f"leave {found.value.name} as it is, and remove {cause}", related=((caller, "calls it"),), is_reachable=True
    )


def _is_an_argument(found: Recompiles, definition: Function | None) -> bool:
    names = {node.arg for node in ast.walk(definition.args) if isinstance(node, ast.arg)} if definition else set()
    # A decorator's wrapper has the arguments as `args`.
    return not found.is_attribute and "".join(words_of(found.value.name)[:1]) in names | {"args"}
