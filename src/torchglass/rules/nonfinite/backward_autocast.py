"""The compiled backward runs under the autocast state of the call, also where the forward switched autocast off.

Eager mode runs each gradient in the dtype of its forward. PyTorch assumes that `backward()` is called under the same
autocast as the compiled function, unless `backward_pass_autocast` says otherwise.
"""

from __future__ import annotations

from torchglass.dump import events
from torchglass.dump.checks import Mismatch
from torchglass.formats.guarded_values import requirements
from torchglass.rules.advice import Advice
from torchglass.rules.context import Context
from torchglass.rules.nonfinite import CompiledOnly, TracedValue
from torchglass.rules.settings import Setting

COMMAND = "torchglass record --numerics nan example.py"
EXAMPLE = """
 import torch
 import torch._functorch.config

+torch._functorch.config.backward_pass_autocast = "off"
 weight = torch.ones(4, 1, requires_grad=True)

 @torch.compile(backend="aot_eager")
 def step(x):
     with torch.autocast("cpu", enabled=False):
         return x @ weight  # reported

 with torch.autocast("cpu", dtype=torch.float16):
     out = step(torch.full((4, 4), 8.0))
 (out.sum() * 8192).backward()
 print(weight.grad)
"""
LOOKALIKES = ({'with torch.autocast("cpu", dtype=torch.float16):': "with torch.enable_grad():", "8192": "torch.inf"},)

_SETTING = Setting('torch._functorch.config.backward_pass_autocast = "off"', module="torch._functorch.config")


def advise(found: TracedValue | CompiledOnly, context: Context) -> Advice | None:
    return for_mismatch(found.event, context) if isinstance(found, CompiledOnly) else None


def for_mismatch(event: Mismatch, context: Context) -> Advice | None:
    compile = context.history.compiles.get(event.compile)
    if compile is None or event.stage != "aot" or not event.operation.backward:
        return None
    guards = (guard.text for each in compile.of(events.Guards) for guard in each.guards if "global_state" in guard.text)
    states = (state for guard in guards for value, state, _ in requirements(guard) if value.name == "autocast")
    if next(states, "off") == "off" or context.setting(compile, "backward_pass_autocast", "functorch") == "off":
        return None
    return Advice(
        "the call was under autocast, which the compiled backward inherits. "
        f"If backward() is called outside it, {_SETTING}",
    )
