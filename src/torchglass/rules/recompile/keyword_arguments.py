"""A function that takes `**kwargs` is called with different keywords.

Dynamo guards on which are there, even if the function ignores them.
"""

from __future__ import annotations

from torchglass.analysis.syntax import words_of
from torchglass.formats.files import is_library
from torchglass.rules.advice import Advice
from torchglass.rules.context import Context
from torchglass.rules.recompile import Recompiles

EXAMPLE = """
 import torch

 @torch.compile(backend="eager")
 def step(x, **options):
     return x * options.get("scale", 1)  # reported

-print(step(torch.ones(2)))
+print(step(torch.ones(2), scale=1))
 print(step(torch.ones(2), scale=1))
"""
LOOKALIKES = (
    {
        "**options": "kwargs",
        "options.get": "kwargs.get",
        "print(step(torch.ones(2)))": "print(step(torch.ones(2), {}))",
        "scale=1": '{"scale": 1}',
    },
)

_MEANING = "it was called with other keyword arguments"


def advise(found: Recompiles, context: Context) -> Advice | None:
    if found.value.aspect not in ("length", "keys", "presence"):
        return None
    function = context.history.function_of(found.compile)
    definitions = [
        context.site(place).function for place in ((function.place, function.wrapper) if function else ()) if place
    ]
    # Where the function's source is not known, as for PyTorch's own wrappers, the usual name has to serve.
    names = {each.args.kwarg.arg if each else "kwargs" for each in definitions or [None] if not each or each.args.kwarg}  # type: ignore[union-attr]
    if all(
        names.isdisjoint(words_of(text)[:4])
        for text in (found.value.name, *(each.guard.text for each in found.changes))
    ):
        return None
    if is_library(found.compile.callers[-1].file if found.compile.callers else "") and found.call.library:
        fix = (
            f"{found.call.library} passes these keywords. Give every batch the same keys; if they have that, "
            "nothing of yours causes it"
        )
        return found.unavoidable(context, fix, _MEANING)
    return Advice("pass the same keywords, in the same order, in every call", _MEANING)
