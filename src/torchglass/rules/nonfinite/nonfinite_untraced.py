"""A result is not finite, and the replay did not find the operation that made it so."""

from torchglass.rules.advice import Advice
from torchglass.rules.context import Context
from torchglass.rules.nonfinite import TracedValue

COMMAND = "torchglass record --numerics nan example.py"
EXAMPLE = """
 import torch

 @torch.library.custom_op("example::unit_gradient", mutates_args=())
 def unit_gradient(x: torch.Tensor) -> torch.Tensor:
     return x.clone()

 unit_gradient.register_fake(torch.empty_like)
-unit_gradient.register_autograd(lambda ctx, grad: grad / grad.norm())
+unit_gradient.register_autograd(lambda ctx, grad: grad / grad.norm().clamp_min(1e-12))

 @torch.compile(backend="aot_eager")
 def step(x):
     return unit_gradient(x).square().sum()  # reported

 x = torch.zeros(2, requires_grad=True)
 step(x).backward()
 print(x.grad)
"""
LOOKALIKES = ({"unit_gradient(x).square()": "x.sqrt()"},)


def advise(found: TracedValue, context: Context) -> Advice | None:
    fix = "record again with `--stage captured`, which runs the graph one operation at a time"
    return Advice(fix) if found.event.untraced else None
