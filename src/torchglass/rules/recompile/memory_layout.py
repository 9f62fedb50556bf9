"""A tensor has the same sizes as before and other strides, as after a transpose or in another memory format."""

from __future__ import annotations

from torchglass.formats.guarded_values import GuardedValue
from torchglass.rules.advice import Advice
from torchglass.rules.context import Context
from torchglass.rules.recompile import Recompiles

EXAMPLE = """
 import torch

 @torch.compile(backend="eager")
 def step(image):
     return image * 2  # reported

 image = torch.ones(2, 3, 4, 4)
 last = image.to(memory_format=torch.channels_last)
-print(step(image).sum(), step(last).sum())
+print(step(image).sum(), step(last.contiguous()).sum())
"""
LOOKALIKES = ({"step(last)": "step(last[:1].contiguous())"},)


def advise(found: Recompiles, context: Context) -> Advice | None:
    name, change = found.value.name, found.changes[0]
    if found.value.aspect != "stride":
        return None
    for assumed in change.before, change.after:
        rank, channels = assumed.get(GuardedValue(name, "rank")), assumed.get(GuardedValue(name, "stride", 1))
        if rank and rank.value == "4" and channels and channels.value == "1":
            fix = (
                f"convert {name} to one format before every call: .contiguous(), "
                "or .contiguous(memory_format=torch.channels_last)"
            )
            return Advice(fix, "it is channels-last in only some calls")
    size = change.before.get(GuardedValue(name, "size", found.value.position))
    if size and size.value == "1":
        fix = (
            f"pass {name}.clone(memory_format=torch.contiguous_format). "
            "With a size of 1 it counts as contiguous already, so .contiguous() would leave it as it is"
        )
        return Advice(fix)
    return Advice(f"make {name} contiguous before the call, with .contiguous()")
