"""`torch.compiler.set_stance` sent calls to eager mode.

Under `force_eager` that is every call. Under `eager_on_recompile` it is each call that no variant serves, and nothing
else reports those.
"""

from __future__ import annotations

from torchglass.dump import events
from torchglass.rules.advice import Advice
from torchglass.rules.context import Context
from torchglass.rules.not_compiled import Uncompiled

EXAMPLE = """
 import torch

 @torch.compile(backend="eager", dynamic=False)
 def step(x):
     return x * 2

-step(torch.ones(2))
+step(torch.ones(3))
 torch.compiler.set_stance("eager_on_recompile")  # reported
 print(step(torch.ones(3)))
"""
LOOKALIKES = ({"print(step(torch.ones(3)))": "print(step(torch.ones(2)))"},)


def advise(found: Uncompiled, context: Context) -> Advice | None:
    if not isinstance(found.event, events.SentToEager):
        return None
    if found.event.stance == "force_eager":
        return Advice("remove the stance, unless these calls are meant to run eagerly", "under the stance force_eager")
    fix = (
        "warm up with every kind of input before setting the stance. Without it, "
        "`torchglass why` says what differs in these calls"
    )
    return Advice(fix, "since no variant served them and the stance is eager_on_recompile")
