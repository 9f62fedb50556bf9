"""A graph draws its random numbers from the global generator, and cannot take another or set a seed."""

from __future__ import annotations

import re

from torchglass.diagnosis.compile_context import Context
from torchglass.diagnosis.findings import Advice
from torchglass.diagnosis.rules.detectors.breaks import Break

EXAMPLE = """
 import torch

 generator = torch.Generator().manual_seed(0)

 @torch.compile(backend="eager")
 def step(x, noise=None):
-    noise = torch.rand(4, generator=generator)  # reported
     return x + noise

-print(step(torch.ones(4)))
+print(step(torch.ones(4), torch.rand(4, generator=generator)))
"""


def advise(found: Break, context: Context) -> Advice | None:
    if found.reason.subject.endswith(("manual_seed", "_rng_state")):
        return Advice("set the seed before the call, outside the compiled function", "seeding cannot be traced")
    if not re.search(r"\bGenerator\b", f"{found.reason.context} {found.reason.title}"):  # Not one of Python's.
        return None
    fix = "draw the numbers outside the compiled function and pass them in, or do without generator="
    return Advice(fix, "a torch.Generator cannot be traced")
