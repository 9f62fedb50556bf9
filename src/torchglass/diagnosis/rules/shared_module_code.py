"""PyTorch's own modules are compiled through one wrapper, so each class counts as a recompile of it."""

from __future__ import annotations

import re

from torchglass.diagnosis.compile_context import Context
from torchglass.diagnosis.findings import Advice
from torchglass.diagnosis.rules.detectors.recompiles import Recompiles

EXAMPLE = """
 import torch

 layers = [torch.nn.ReLU(), torch.nn.Tanh()]
 x = torch.ones(2)
-for layer in layers:
-    x = torch.compile(layer, backend="eager")(x)  # reported
+x = torch.compile(torch.nn.Sequential(*layers), backend="eager")(x)
 print(x)
"""


def advise(found: Recompiles, context: Context) -> Advice | None:
    # The wrapper calls the module `fn`. Two containers of one class differ in the class of a member.
    classes = (value.name for value in found.changes[0].differing if value.aspect == "type")
    if not any(re.fullmatch(r"fn(\[\d+\])*", name) for name in classes):
        return None
    fix = "compile one module that contains them all, or a function of your own for each"
    return Advice(fix, "modules that are compiled one by one share this code, and its recompile limit")
