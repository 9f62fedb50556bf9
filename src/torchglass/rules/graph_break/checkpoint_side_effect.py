"""A function under `checkpoint` changes something outside itself.

The function runs again in the backward, so Dynamo refuses to trace one with a side effect. The same holds for the
branches of `torch.cond`.
"""

from __future__ import annotations

import ast
import itertools

from torchglass.analysis.names import qualified
from torchglass.analysis.writes import stores_of
from torchglass.formats.breaks import BreakType
from torchglass.formats.files import is_library, is_standard
from torchglass.rules.advice import Advice
from torchglass.rules.context import Context
from torchglass.rules.graph_break import Break

EXAMPLE = """
 import torch
 from torch.utils.checkpoint import checkpoint

 class Router(torch.nn.Module):
     rows = 0

     def forward(self, x):
-        self.rows = x.shape[0]  # reported
-        return x.sin() / self.rows
+        rows = x.shape[0]
+        return x.sin() / rows

 router = Router()
 router.rows = 0
 step = torch.compile(lambda x: checkpoint(router, x, use_reentrant=False).sum(), backend="aot_eager")
 print(step(torch.ones(4, requires_grad=True)).item())
"""
LOOKALIKES = ({"self.rows = x.shape[0]": "rows = x.sum().item()", "/ self.rows": "/ rows"},)


def advise(found: Break, context: Context) -> Advice | None:
    site = found.site
    if not found.is_a(BreakType.SIDE_EFFECT, BreakType.EXCEPTION):
        return None
    is_checkpointed = found.passes_through("torch.utils.checkpoint") or _is_under_checkpoint(found, context)
    is_a_store = any(isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store) for node in site.nodes)
    # Where the attribute is new, Dynamo fails while it looks for the old value.
    if found.is_a(BreakType.EXCEPTION) and not (is_checkpointed and is_a_store):
        return None
    region = "checkpoint" if is_checkpointed else "an operator such as torch.cond"
    fix = "keep the value in a local variable, or return it and store it outside that function"
    stores = stores_of(context.program, found.reason.subject) if found.is_a(BreakType.SIDE_EFFECT) else []
    meaning = f"a function under {region} may change nothing outside itself"
    if len(stores) != 1 or is_library(stores[0].file):
        return Advice(fix, meaning, related=tuple((store, f"sets {found.reason.subject}") for store in stores[:3]))
    return Advice(fix, meaning, found.reason.subject, place=stores[0], related=((site.place, f"calls {region}"),))


def _is_under_checkpoint(found: Break, context: Context) -> bool:
    seen = (frame.callee.name for frame in (found.facts.frames if found.facts else ()) if frame.callee)
    sites = (context.site(call) for call in found.stack if not is_standard(call.file))
    written = (qualified(call.func) for site in sites for call in site.calls("checkpoint", "checkpoint_sequential"))
    return any(name.startswith("torch.utils.checkpoint") for name in itertools.chain(seen, written))
