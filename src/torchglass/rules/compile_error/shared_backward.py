"""Two losses come from one compiled call, and each gets its own `backward()`.

Eager mode has a separate graph for each. A compiled call is one node for autograd, so the first `backward()` frees
what the second needs.
"""

from __future__ import annotations

from torchglass.formats.errors import Fault
from torchglass.rules.advice import Advice
from torchglass.rules.compile_error import CompileError
from torchglass.rules.context import Context

EXAMPLE = """
 import torch

 first, second = torch.ones(2, requires_grad=True), torch.ones(2, requires_grad=True)

 @torch.compile(backend="aot_eager")
 def losses():
     return first.sin().sum(), second.cos().sum()

 one, other = losses()
-one.backward()
-other.backward()  # reported
+(one + other).backward()
 print(first.grad, second.grad)
"""
LOOKALIKES = ({'"aot_eager"': '"eager"'},)


def advise(error: CompileError, context: Context) -> Advice | None:
    if error.text.fault is not Fault.SECOND_BACKWARD:
        return None
    fix = (
        "if the losses come from one compiled call, add them up and call backward() once, or compile a function for "
        "each. If this fails under TORCH_COMPILE_DISABLE=1 too, a tensor from an earlier step needs .detach()"
    )
    meaning = "one compiled backward serves all results of a call, and an earlier backward() has freed what it saved"
    return Advice(fix, meaning, "backward")
