"""A module's hooks were added or removed between calls."""

from __future__ import annotations

from torchglass.analysis.syntax import words_of
from torchglass.rules.advice import Advice
from torchglass.rules.context import Context
from torchglass.rules.recompile import Recompiles

EXAMPLE = """
 import torch

 layer = torch.nn.Tanh()
 layer.register_forward_hook(lambda *arguments: None)

 @torch.compile(backend="eager")
 def step(x):
     return layer(x)  # reported

-step(torch.ones(2))
 layer.register_forward_hook(lambda *arguments: None)
+step(torch.ones(2))
 print(step(torch.ones(2)))
"""
LOOKALIKES = (
    {
        "layer(x)": "layer(x) * layer.num_hooks",
        ("step(torch.ones(2))\nlayer.register_forward_hook(lambda *arguments: None)"): (
            "layer.num_hooks = 2\nstep(torch.ones(2))\nlayer.num_hooks = 3"
        ),
    },
)

_TABLES = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")


def advise(found: Recompiles, context: Context) -> Advice | None:
    if not any(word.removeprefix("_global").startswith(_TABLES) for word in words_of(found.value.name)):
        return None
    return Advice("register every hook before the first call, and leave it in place", is_reachable=True)
