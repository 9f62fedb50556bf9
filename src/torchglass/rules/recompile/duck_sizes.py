"""Two sizes were equal in the first call, so Dynamo gave them one symbol, and later they differ.

A square image, or a batch as large as the sequence is long, is enough.
"""

from __future__ import annotations

from torchglass.rules import settings
from torchglass.rules.advice import Advice, Edits
from torchglass.rules.context import Context
from torchglass.rules.recompile import Recompiles

EXAMPLE = """
 import torch
+import torch.fx.experimental._config
+
+torch.fx.experimental._config.use_duck_shape = False

 @torch.compile(backend="eager", dynamic=True)
 def step(image):
     return image - image.mean()  # reported

 print([step(torch.ones(size)).sum() for size in [(4, 4), (4, 6)]])
"""
LOOKALIKES = ({"(4, 4), (4, 6)": "(4, 5), (4, 1)"},)


def advise(found: Recompiles, context: Context) -> Advice | None:
    if not any(change.guard.is_of_equal_sizes for change in found.changes):
        return None
    equality = found.changes[0].failure.bound.replace(" == ", " and ") or "two sizes"
    meaning = f"{equality} were equal in the first call, so Dynamo took them to be always equal"
    edits = Edits.of(settings.declared(context, found.compile, settings.NO_EQUAL_SIZES))
    return Advice("make the first call with sizes that differ", meaning, edits=edits)
