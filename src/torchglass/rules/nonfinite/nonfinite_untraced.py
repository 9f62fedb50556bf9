"""A result is not finite, and the replay did not find the operation that made it so."""

from torchglass.rules.advice import Advice
from torchglass.rules.context import Context
from torchglass.rules.nonfinite import TracedValue

COMMAND = "torchglass record --numerics nan example.py"
EXAMPLE = """
 import torch

 @torch.library.custom_op("example::root", mutates_args=())
 def root(x: torch.Tensor) -> torch.Tensor:
     return x.sqrt()

 def keep(ctx, inputs, output):
     ctx.save_for_backward(output)

 root.register_fake(torch.empty_like)
 root.register_autograd(lambda ctx, grad: grad / (2 * ctx.saved_tensors[0]), setup_context=keep)

 @torch.compile(backend="aot_eager")
 def step(x):
-    return root(x).sum()  # reported
+    return root(x + 1e-12).sum()

 x = torch.zeros(2, requires_grad=True)
 step(x).backward()
 print(x.grad)
"""
LOOKALIKES = ({"root(x).sum()": "x.sqrt().sum()"},)


def advise(found: TracedValue, context: Context) -> Advice | None:
    fix = "record again with `--stage captured`, which runs the graph one operation at a time"
    return Advice(fix) if found.event.untraced else None
