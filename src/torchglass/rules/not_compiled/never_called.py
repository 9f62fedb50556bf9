"""What `torch.compile` returned was never called.

For a decorated function that this run simply did not need, that is normal.
"""

from __future__ import annotations

import ast

from torchglass.analysis.names import qualified
from torchglass.rules.advice import Advice
from torchglass.rules.context import Context
from torchglass.rules.not_compiled import Uncompiled

EXAMPLE = """
 import torch

 layer = torch.nn.Tanh()
 layers = [torch.compile(layer, backend="eager")]  # reported
-print(layer(torch.ones(2)))
+print(layers[0](torch.ones(2)))
"""
LOOKALIKES = ({"layer(torch.ones(2))": 'torch.compile(lambda x: layers[0](x) + 1, backend="eager")(torch.ones(2))'},)


def advise(found: Uncompiled, context: Context) -> Advice:
    meaning = "what torch.compile returned was not called while recording"
    is_decorator = isinstance(found.site.statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)
    if is_decorator:
        return Advice("nothing needs to change, if this run does not need it", meaning, is_normal=True)
    if any(qualified(call.func) != "torch.compile" and not call.args for call in found.site.calls("compile")):
        fix = "call compile() on the module that does run. A copy, such as a moving average, is a module of its own"
        return Advice(fix, "this module was compiled in place, and then not called while recording")
    fix = "call the result itself. A method of a compiled module, or another reference to the original, runs uncompiled"
    return Advice(fix, meaning)
