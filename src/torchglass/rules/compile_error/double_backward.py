"""A compiled backward cannot be differentiated again.

Training on a gradient needs that, as with forces, gradient penalties and `create_graph=True`. `torch.func.grad` makes
the first derivative a part of the forward.
"""

from __future__ import annotations

from collections.abc import Iterator

from torchglass.analysis.syntax import last_name
from torchglass.formats.errors import Fault
from torchglass.formats.stacks import nearest_of_user
from torchglass.rules import settings
from torchglass.rules.advice import Advice, Edits
from torchglass.rules.compile_error import CompileError
from torchglass.rules.context import Context
from torchglass.rules.edits import Edit
from torchglass.rules.settings import Setting

EXAMPLE = """
 import torch

 weight = torch.ones(3, requires_grad=True)
 positions = torch.ones(3, requires_grad=True)

 def energy(positions):
     return (positions * weight).sin().sum()

-total = torch.compile(energy, backend="aot_eager")(positions)
-(forces,) = torch.autograd.grad(total, positions, create_graph=True)
+forces = torch.compile(torch.func.grad(energy), backend="aot_eager")(positions)
 forces.square().sum().backward()  # reported
 print(weight.grad)
"""
LOOKALIKES = ({'"aot_eager"': '"eager"'},)

_KEEPING_BUFFERS = Setting("torch._functorch.config.donated_buffer = False", module="torch._functorch.config")


def advise(error: CompileError, context: Context) -> Advice | None:
    fix = (
        "take the first derivative with torch.func.grad inside the compiled function, "
        'in place of create_graph=True. Or compile with backend="eager"'
    )
    if error.text.fault is Fault.DOUBLE_BACKWARD:
        return Advice(fix, "a double backward, or second derivative, is not supported through compiled code")
    if error.text.fault is not Fault.DONATED_BUFFERS:
        return None
    meaning = "its saved tensors are reused, so it can run only once"
    keywords = [
        each for node in context.site(nearest_of_user(error.stack)).nodes for each in getattr(node, "keywords", ())
    ]
    if any(each.arg == "create_graph" and last_name(each.value) is not False for each in keywords):
        return Advice(fix, f"{meaning}, and a second derivative is not supported through compiled code")
    edits = Edits.of(keep_buffers(context))
    return Advice(f"{_KEEPING_BUFFERS} before the first call", meaning, edits=edits)


def keep_buffers(context: Context) -> Iterator[Edit]:
    for compile in list(context.history.compiles.values())[:1]:
        yield from settings.declared(context, compile, _KEEPING_BUFFERS, why="so that the graph can be retained")
