"""PyTorch's own modules are compiled through one wrapper, so each class counts as a recompile of it."""

from __future__ import annotations

import re

from torchglass.formats.files import is_torch
from torchglass.rules.advice import Advice
from torchglass.rules.context import Context
from torchglass.rules.recompile import Recompiles

EXAMPLE = """
 import torch

 layers = [torch.nn.ReLU(), torch.nn.Tanh()]
 x = torch.ones(2)
-for layer in layers:
-    x = torch.compile(layer, backend="eager")(x)  # reported
+x = torch.compile(torch.nn.Sequential(*layers), backend="eager")(x)
 print(x)
"""
LOOKALIKES = ({'torch.compile(layer, backend="eager")(x)': 'torch.compile(lambda fn: fn(x), backend="eager")(layer)'},)


def advise(found: Recompiles, context: Context) -> Advice | None:
    function = context.history.function_of(found.compile)
    is_torchs = function is None or is_torch((function.wrapper or function.place).file)
    # PyTorch's wrapper calls the module `fn`. Two containers of one class differ in the class of a member.
    classes = (value.name for value in found.changes[0].differing if value.aspect == "type")
    if not (is_torchs and any(re.fullmatch(r"fn(\[\d+\])*", name) for name in classes)):
        return None
    fix = "compile one module that contains them all, or a function of your own for each"
    advice = found.unavoidable(
        context, fix, "modules that are compiled one by one share this code, and its recompile limit"
    )
    return advice._replace(besides=fix)
