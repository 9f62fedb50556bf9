"""`Module.compile()` compiles nothing where the module and all its parts are PyTorch's own, as in a `Sequential`.

Dynamo skips the frames of `torch.nn`, and waits for one that is yours. `torch.compile(module)` supplies such a frame.
"""

from __future__ import annotations

import ast

from torchglass.analysis.syntax import brief
from torchglass.dump import events
from torchglass.rules.advice import Advice
from torchglass.rules.context import Context
from torchglass.rules.not_compiled import Uncompiled

EXAMPLE = """
 import torch

 model = torch.nn.Sequential(torch.nn.Tanh(), torch.nn.ReLU())
-model.compile(backend="eager")  # reported
+model = torch.compile(model, backend="eager")
 print(model(torch.ones(2)))
"""
LOOKALIKES = ({"torch.nn.ReLU())": 'type("Own", (torch.nn.Module,), {"forward": lambda _, x: x + 1})())'},)


def advise(found: Uncompiled, context: Context) -> Advice | None:
    if not (isinstance(found.event, events.Wrapped) and found.event.has_only_torchs_code and found.event.was_used):
        return None
    calls = [call.func for call in found.site.calls("compile") if isinstance(call.func, ast.Attribute)]
    name = brief(calls[0].value, "module") if calls else "module"
    fix = (
        f"call what torch.compile({name}) returns. Keep {name} itself for state_dict(), since the result has other keys"
    )
    meaning = "compile() takes up only frames that are not PyTorch's own, and this module has none"
    return Advice(fix, meaning, "compile", place=found.site.place)
