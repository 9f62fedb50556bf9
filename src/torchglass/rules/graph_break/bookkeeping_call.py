"""A helper that only keeps books, such as a meter or a list of metrics, is called from compiled code.

Dynamo traces all that the helper stores, and guards on it. So making one of its lines traceable only moves the break,
or leads to a recompile for each new count. The call belongs outside the compiled function.
"""

from __future__ import annotations

import ast
import itertools
from collections.abc import Iterator
from typing import NamedTuple

from torchglass.analysis import effects, operations
from torchglass.analysis.effects import Effect
from torchglass.analysis.names import fact_of, function_name
from torchglass.analysis.sites import Site
from torchglass.analysis.syntax import Function, last_name
from torchglass.formats.files import is_standard
from torchglass.formats.stacks import Stack
from torchglass.rules.advice import Advice
from torchglass.rules.context import Context
from torchglass.rules.graph_break import Break

EXAMPLE = """
 import torch

 class Meter:
     total = 0.0

     def add(self, value):
         self.total += value.item()  # reported

 meter = Meter()

 @torch.compile(backend="eager")
 def step(x):
     loss = x.square().mean()
-    meter.add(loss)
     return loss

-step(torch.ones(4))
+meter.add(step(torch.ones(4)))
 print(meter.total)
"""
LOOKALIKES = ({"return loss": "return loss / meter.total"}, {"self.total += value.item()": "value.mul_(value.item())"})


class Bookkeeping(NamedTuple):
    function: Function
    call: Site


def advise(found: Break, context: Context) -> Advice | None:
    if (helper := helper_of(found.stack, context)) is None:
        return None
    name = helper.function.name
    fix = (
        f"return the tensors that {name}() gets, and call it after the compiled function. If it has to stay inside, "
        f"put @torch.compiler.disable on {name}(): the graph then still ends at each call, "
        "but what it stores is not traced"
    )
    return Advice(
        fix,
        f"{name}() only keeps books, which the compiled code does not use",
        related=((helper.call.place, f"calls {name}()"),),
        general_rule=context.advise("graph_break", found, after="bookkeeping-call").rule,
    )


def helper_of(stack: Stack, context: Context) -> Bookkeeping | None:
    """Find on a stack the outermost function of the user's that is called from compiled code, and only keeps books."""
    sites = [context.site(call) for call in stack if not is_standard(call.file)]
    is_inside = False
    for caller, site in itertools.pairwise(sites):
        is_inside |= bool(
            caller.module and caller.function and context.program.is_compiled(caller.module, caller.function)
        )
        is_a_statement = isinstance(caller.statement, ast.Expr) and isinstance(caller.statement.value, ast.Call)
        if is_inside and is_a_statement and site.is_own and site.function and keeps_books(site, caller):
            return Bookkeeping(site.function, caller)
    return None


def keeps_books(site: Site, caller: Site) -> bool:
    """Say whether the site's function stores values, and the code that calls it reads none of them."""
    function = site.function
    if function is None or caller.function in (None, function) or effects.returns_a_value(function):
        return False
    found = effects.of(site, *function.body)
    if Effect.STORES not in found or found & (Effect.RAISES | Effect.DRAWS):
        return False
    stored = set(_stored(function))
    parameters = {each.arg for each in ast.walk(function.args) if isinstance(each, ast.arg)}
    read = {last_name(node) for node in ast.walk(caller.function or function) if isinstance(node, ast.expr)}
    return None not in stored and stored.isdisjoint(parameters | read)


def _stored(function: Function) -> Iterator[object]:
    """Yield the names of what a function stores into. None stands for a tensor, which the model may compute with."""
    for node in ast.walk(function):
        match node:
            case ast.Attribute(_, name, ast.Store()):
                yield name
            case ast.Subscript(owner, _, ast.Store()) | ast.Call(ast.Attribute(owner)) if operations.writes(node):
                while isinstance(owner, ast.Subscript | ast.Call):
                    owner = (
                        owner.value if isinstance(owner, ast.Subscript) else getattr(owner.func, "value", owner.func)
                    )
                is_in_place = isinstance(node, ast.Call) and function_name(node).endswith("_")
                yield None if is_in_place or ((seen := fact_of(owner)) and seen.is_tensor) else last_name(owner)
