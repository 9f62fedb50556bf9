"""A size was declared dynamic, and the code works only for some of its values.

A number that is written into a `reshape` is the usual cause. An example input of size 0 or 1 is another.
"""

from __future__ import annotations

import re

from torchglass.dump import events
from torchglass.formats.errors import Fault
from torchglass.formats.stacks import nearest_of_user
from torchglass.rules.advice import Advice
from torchglass.rules.compile_error import CompileError
from torchglass.rules.context import Context

EXAMPLE = """
 import torch

 class Flatten(torch.nn.Module):
     def forward(self, table):
-        return table.reshape(6, 20)  # reported
+        return table.reshape(-1, 20)

 table = torch.ones(6, 4, 5)
 program = torch.export.export(Flatten(), (table,), dynamic_shapes=[{0: torch.export.Dim("rows")}])
 print(program.module()(table).shape)
"""
LOOKALIKES = ({"reshape(6, 20)": "reshape(-1, 7)"},)


def advise(error: CompileError, context: Context) -> Advice | None:
    if error.text.fault is not Fault.CONSTRAINT:
        return None
    names = re.sub(r"\.size\(\)\[(\d+)\]", r".size(\1)", error.text.subject)
    shapes = [shape for compile in (error.compile, context.history.other) for shape in compile.of(events.Shape)]
    if not (constant := error.text.constant):
        guarded = [nearest_of_user(shape.stack) for shape in shapes if shape.what == "guard_added_fast"]
        suggested = error.text.suggestion
        fix = "declare only the sizes that the code accepts" + (f". PyTorch suggests: {suggested}" if suggested else "")
        related = tuple((place, "restricts a size") for place in list(dict.fromkeys(guarded))[:3])
        return Advice(fix, f"the code does not accept every value declared for {names}", related=related)
    fixing = [shape for shape in shapes if shape.what == "symbolic_shape_specialization"]
    place = next((nearest_of_user(shape.stack) for shape in fixing if shape.details.get("value") == constant), None)
    if constant in ("0", "1") and place is None:
        return Advice(
            f"give the example input a size of at least 2 for {names}",
            f"{names} is {constant} in the example, which makes it constant",
        )
    fix = (
        f"take the size from the tensor, or write -1, so that this line works for every value of {names}. "
        "Or do not declare it dynamic"
    )
    return Advice(fix, f"{names} was declared dynamic, and the code fixes it at {constant}", place=place)
