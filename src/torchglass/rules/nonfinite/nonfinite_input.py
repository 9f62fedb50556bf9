"""A NaN or an Inf came into the graph with an input, a parameter or a gradient.

The compiled code only passed it on. The finding names the input, and the line that first used it.
"""

from torchglass.rules.advice import Advice
from torchglass.rules.context import Context
from torchglass.rules.nonfinite import TracedValue

COMMAND = "torchglass record --numerics nan example.py"
EXAMPLE = """
 import torch

 @torch.compile(backend="aot_eager")
 def loss(features):
     return features.square().mean()  # reported

 raw = torch.ones(4)
-print(loss((raw - raw.mean()) / raw.std()))
+print(loss((raw - raw.mean()) / (raw.std() + 1e-6)))
"""
LOOKALIKES = ({"loss((raw - raw.mean()) / raw.std())": "loss(raw * 1e30)"},)


def advise(found: TracedValue, context: Context) -> Advice | None:
    origin = found.origin
    if not origin.came_in:
        return None
    if origin.operation.backward:
        return Advice("the cause is in code that runs after this graph: compile the loss too, or use `detect_anomaly`")
    if origin.is_state:
        return Advice(
            f"{origin.came_in} was already not finite before this call: check how it is initialised or loaded, and its "
            "last update, such as the optimizer's step"
        )
    return Advice(f"the cause is outside the compiled code: check what makes {origin.came_in}, or compile that too")
