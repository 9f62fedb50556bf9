"""An in-place operation overwrites a value that the backward needs.

Eager mode notices that only in `backward()`. The compiler traces the backward with the forward.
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
     y = x.exp()
-    y += 1  # reported
+    y = y + 1
     return y.sum()

 print(step(torch.ones(4, requires_grad=True)).item())
"""
LOOKALIKES = ({"x.exp()": "x * 2"},)

_IN_PLACE = re.compile(r"\b[a-z]\w*[a-z]_\(|\] = |[-+*/]= |inplace = True")


def advise(error: CompileError, context: Context) -> Advice | None:
    if error.text.fault is not Fault.SAVED_VALUE_CHANGED:
        return None
    writers = [node for node in error.nodes(context) if node.op != "placeholder" and _writes(node.target, node.text)]
    places = list(dict.fromkeys(filter(None, map(place_of, writers))))
    fix = "compute a new tensor in place of the in-place operation, as in y = y + 1, or work on a .clone()"
    meaning = "an in-place operation overwrote a value that the backward needs"
    if len(places) == 1:
        return Advice(fix, meaning, place=places[0])
    return Advice(fix, meaning, related=tuple((place, "writes in place") for place in places[:4]))


def _writes(target: str, text: str) -> bool:
    return bool(re.search(r"[a-z]_$|^(operator\.)?(setitem|i(add|sub|mul|truediv))$", target) or _IN_PLACE.search(text))
