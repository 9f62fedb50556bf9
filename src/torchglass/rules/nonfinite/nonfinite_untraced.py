"""A result is not finite, and the replay did not find the operation that made it so."""

from torchglass.rules.advice import Advice
from torchglass.rules.context import Context
from torchglass.rules.nonfinite import TracedValue

COMMAND = "torchglass record --numerics nan example.py"
EXAMPLE = """
 import torch

 generator = torch.Generator()

 @torch.library.custom_op("example::noisy", mutates_args=())
 def noisy(x: torch.Tensor) -> torch.Tensor:
     return x + torch.rand(x.shape, generator=generator) / 2

 noisy.register_fake(torch.empty_like)

 @torch.compile(backend="aot_eager")
 def step(x):  # reported
-    return noisy(x).log()
+    return noisy(x).clamp_min(1e-12).log()

 print(step(-torch.ones(2)))
"""
LOOKALIKES = ({"noisy(x).log()": "x.log()"},)


def advise(found: TracedValue, context: Context) -> Advice | None:
    fix = "record again with `--stage captured`, which runs the graph one operation at a time"
    return Advice(fix) if found.event.untraced else None
