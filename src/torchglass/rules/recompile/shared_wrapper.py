"""The functions that one decorator wraps share the wrapper's code, and so its recompile limit.

Each would need a compile in any case, so this is normal until the limit is reached. From then on the wrapper runs
eagerly for further functions.
"""

from __future__ import annotations

from torchglass.rules.advice import Advice
from torchglass.rules.context import Context
from torchglass.rules.recompile import Recompiles

EXAMPLE = """
 import functools
 import torch

 def doubled(function):
     @functools.wraps(function)  # reported
     def wrapper(x):
         return function(x) * 2
     return wrapper

 def first(x):
     return x.sin()

 def second(x):
     return x.cos()

 for function in (first, second):
-    step = torch.compile(doubled(function), backend="eager")
+    step = doubled(torch.compile(function, backend="eager"))
     print(step(torch.ones(2)))
"""
LOOKALIKES = ({"(first, second):": "(first, first):"},)


def advise(found: Recompiles, context: Context) -> Advice | None:
    if found.changes[0].shared_wrapper is None:
        return None
    fix = (
        "nothing needs to change while the functions with this decorator are fewer than "
        "torch._dynamo.config.recompile_limit. If you compile them one by one, "
        "you can put torch.compile below the decorator"
    )
    return found.unavoidable(context, fix, is_normal=True)
