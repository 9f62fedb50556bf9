"""A hook that is registered after the first call is ignored by compiled code.

By default Dynamo does not guard on a module's hooks, so it goes on running the variant that has none.
"""

from __future__ import annotations

from torchglass.dump.checks import Mismatch
from torchglass.dump.measurements import ResultsDiffer
from torchglass.rules.advice import Advice
from torchglass.rules.context import Context

COMMAND = "torchglass profile example.py"
EXAMPLE = """
 import torch

 net = torch.nn.Sequential(torch.nn.Tanh())
 compiled = torch.compile(net, backend="eager")
-compiled(torch.ones(2))
 net[0].register_forward_hook(lambda module, arguments, out: out * 0)  # reported
+compiled(torch.ones(2))
 print(compiled(torch.ones(2)))
"""
LOOKALIKES = ({"net[0].register": "compiled.register"},)


def advise(event: Mismatch | ResultsDiffer, context: Context) -> Advice | None:
    if not (isinstance(event, ResultsDiffer) and event.late_hook):
        return None
    fix = "register the hook before the first call, or set torch._dynamo.config.skip_nnmodule_hook_guards = False"
    return Advice(
        fix, "a hook that was registered after the first call, which compiled code ignores", place=event.late_hook
    )
