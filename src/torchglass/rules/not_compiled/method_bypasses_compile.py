"""`torch.compile(model)` covers only the call of the model.

Its other methods run on the original, and so does `self(x)` inside them. `model.compile()` changes the module itself,
so those calls are compiled too.
"""

from __future__ import annotations

import ast
import re

from torchglass.analysis.names import function_name, is_receiver
from torchglass.analysis.sites import Site
from torchglass.analysis.syntax import FUNCTIONS, calls_in
from torchglass.rules.advice import Advice, Edits
from torchglass.rules.context import Context
from torchglass.rules.not_compiled import Uncompiled
from torchglass.rules.not_compiled.result_dropped import compile_in_place

EXAMPLE = """
 import torch

 class Forecaster(torch.nn.Module):
     def forward(self, x):
         return x.tanh()

     def rollout(self, x):
         return self(self(x))

-model = torch.compile(Forecaster(), backend="eager")  # reported
+model = Forecaster()
+model.compile(backend="eager")
 print(model.rollout(torch.ones(2)))
"""
LOOKALIKES = ({"model.rollout(": "model.forward("},)

_OF_ANY_MODULE = re.compile(
    r"to|cuda|cpu|half|float|double|bfloat16|train|eval|apply|zero_grad|requires_grad_|forward"
    r"|(named_)?(parameters|buffers|modules|children)|(load_)?state_dict|register_.*|save.*"
)


def advise(found: Uncompiled, context: Context) -> Advice | None:
    statement = found.site.statement
    if not (found.call and getattr(found.event, "is_module", False) and isinstance(statement, ast.Assign)):
        return None
    name = ast.unparse(statement.targets[0])
    for call, place in found.calls_in_its_file():
        match call.func:
            case ast.Attribute(owner, called) if ast.unparse(owner) == name and not _OF_ANY_MODULE.fullmatch(called):
                meaning = f"torch.compile covers only {name}(...), and {name}.{called}() runs the original"
                related = ((place, "bypasses the compiled module"),)
                itself = f"compile the method: {name}.{called} = torch.compile({name}.{called})"
                if _calls_the_module(found.site, call) is False:
                    return Advice(
                        f"{called}() does not call the module, so keep the original in {name} and {itself}",
                        meaning,
                        related=related,
                    )
                fix = (
                    f"call {name}.compile() in place of torch.compile, which covers self(...) inside {called}(). "
                    f"If {called}() does not call the module, {itself}"
                )
                return Advice(fix, meaning, edits=Edits.of(compile_in_place(found, context)), related=related)
    return None


def _calls_the_module(site: Site, call: ast.Call) -> bool | None:
    """Say whether a method calls its own object. None means that its source is not known, or that it may."""
    definition = site.program.definition(site.module, call) if site.module else None
    if definition is None or not isinstance(definition.statement, FUNCTIONS):
        return None
    calls = list(calls_in(definition.statement))
    if any(is_receiver(each.func) for each in calls):
        return True
    is_passed_on = any(is_receiver(given) for each in calls for given in each.args)
    helpers = (
        site.program.definition(definition.module, each)
        for each in calls
        if definition.module and function_name(each) != "forward"
    )
    return None if is_passed_on or any(helpers) else False
