"""An operation has no derivative for an input that requires a gradient.

Eager mode notices that only in `backward()`, and only if the gradient is needed. The compiler traces the backward with
the forward.
"""

from __future__ import annotations

import re

from torchglass.formats.errors import Fault
from torchglass.rules.advice import Advice
from torchglass.rules.compile_error import CompileError
from torchglass.rules.context import Context, place_of

EXAMPLE = """
 import torch

 @torch.compile(backend="aot_eager")
 def step(x):
-    return torch.special.zeta(x + 2, 1.0).sum() + x.sum()  # reported
+    return torch.special.zeta(x.detach() + 2, 1.0).sum() + x.sum()

 print(step(torch.ones(4, requires_grad=True)).item())
"""
LOOKALIKES = ({"requires_grad=True": "requires_grad=False"},)


def advise(error: CompileError, context: Context) -> Advice | None:
    if error.text.fault not in (Fault.NO_DERIVATIVE, Fault.NO_AUTOGRAD_FORMULA):
        return None
    name = re.sub(r"^aten::|^\w+\.(?=\w+\.)|\.default$|_backward$", "", error.text.subject)
    places = [
        place_of(node)
        for node in error.nodes(context)
        if re.search(rf"(?<![a-z]){re.escape(name)}(?![a-z])", node.target)
    ]
    fix = "detach its input, if no gradient is needed through it"
    fix += (
        ". Otherwise give it a backward with register_autograd"
        if error.text.fault is Fault.NO_AUTOGRAD_FORMULA
        else ". Otherwise use operations that have a derivative"
    )
    return Advice(fix, f"{name} has no derivative", name, place=next(iter(places), None))
