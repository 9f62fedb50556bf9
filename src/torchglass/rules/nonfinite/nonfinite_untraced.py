"""A result is not finite, and the replay did not find the operation that made it so."""

from torchglass.rules.advice import Advice
from torchglass.rules.context import Context
from torchglass.rules.nonfinite import TracedValue

COMMAND = "torchglass record --numerics nan example.py"
EXAMPLE = """
 import torch

 @torch.library.custom_op("example::count", mutates_args=["total"])
 def count(total: torch.Tensor) -> None:
     total += 1

 @torch.compile(backend="aot_eager")
 def step(x):  # reported
-    return x.log_()
+    return x.clamp_min(1e-12).log()

 print(step(-torch.ones(2)))
"""
LOOKALIKES = ({"x.log_()": "x.log()"},)


def advise(found: TracedValue, context: Context) -> Advice | None:
    fix = "record again with `--stage captured`, which runs the graph one operation at a time"
    return Advice(fix) if found.event.untraced else None
