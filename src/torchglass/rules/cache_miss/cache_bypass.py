"""A graph or a setting has no stable cache key, so PyTorch compiles it again in every run."""

from __future__ import annotations

import re

from torchglass.dump.events import CacheLookup
from torchglass.rules.advice import Advice
from torchglass.rules.context import Context

EXAMPLE = """
 import torch
 import torch._inductor.config

-torch._inductor.config.post_grad_custom_post_pass = lambda graph: None

 @torch.compile  # reported
 def square(x):
     return x @ x

 print(square(torch.ones(2, 2)))
"""
LOOKALIKES = ({"lambda graph: None": "None"},)

_FIXES = {
    r"autograd_function_apply|autograd\.Function": "a custom autograd.Function is cached only if you vouch for it: set "
    "torch._functorch.config.autograd_cache_allow_custom_autograd_functions = True, "
    "and clear the cache when you change it",
    r"flex_attention|HigherOrderOp|higher.order": (
        "this release does not cache graphs with this operator, and nothing of yours causes that"
    ),
    r"custom.*pass|uuid": "make the pass a subclass of torch._inductor.custom_graph_pass.CustomGraphPass whose uuid() "
    "names its version",
    r"not enabled|disabled": "leave torch._inductor.config.fx_graph_cache on, and force_disable_caches off",
}


def advise(lookup: CacheLookup, context: Context) -> Advice:
    reason = lookup.reason or ""
    if fix := next((fix for pattern, fix in _FIXES.items() if re.search(pattern, reason, re.IGNORECASE)), None):
        return Advice(fix, is_normal="nothing of yours" in fix)
    if re.search("freezing|mkldnn tensors", reason):
        return Advice("this is the price of freezing. Turn that off only if the start matters more", is_normal=True)
    if "Unsupported call_" in reason and any("allow_in_graph" in text for text in context.history.sources.values()):
        return Advice(
            "PyTorch cannot tell when that function changes. If it is under torch.compiler.allow_in_graph, "
            "drop that, so that it is traced"
        )
    return Advice("remove what the reason names from the compiled function or from Inductor's settings")
