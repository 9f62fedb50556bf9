"""Under `generate()`, the key/value cache changes its length.

The default cache grows with each token. A static one is allocated once, and again whenever a call needs a longer one
than any before it.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from torchglass.analysis.sites import Site
from torchglass.analysis.syntax import last_name
from torchglass.rules import libraries
from torchglass.rules.advice import Advice, Edits
from torchglass.rules.context import Context
from torchglass.rules.edits import Anchor, Edit, Pass, edit_at
from torchglass.rules.recompile import Recompiles

EXAMPLE = """
 import torch
 from transformers import LlamaConfig, LlamaForCausalLM

 torch.manual_seed(0)
 config = LlamaConfig(vocab_size=50, hidden_size=8, intermediate_size=8, num_hidden_layers=1, num_attention_heads=2)
 model = LlamaForCausalLM(config).eval()
 model.forward = torch.compile(model.forward, backend="eager")
 prompt = torch.tensor([[5, 6, 7]])
-print(model.generate(prompt, max_new_tokens=5))  # reported
+print(model.generate(prompt, max_new_tokens=5, cache_implementation="static"))
"""
LOOKALIKES = ({"max_new_tokens=5))": "max_new_tokens=1), model.generate(prompt.repeat(2, 1), max_new_tokens=1))"},)

_STATIC = 'cache_implementation="static"'


def advise(found: Recompiles, context: Context) -> Advice | None:
    if not found.call.is_generating or found.value[1:] == ("size", 0):  # The first dimension is the batch.
        return None
    assumed = (value.name for change in found.changes for value in change.before)
    call = _call_of_generate(found, context)
    is_static = any(name.endswith("max_cache_len") for name in assumed) or any(
        each.is_a(*libraries.STATIC_CACHES) for each in found.owners
    )
    is_static |= call is not None and any(last_name(each.value) == "static" for each in call[1].keywords)
    is_of_the_cache = found.owner.is_a(libraries.CACHE) or ".cache_utils." in found.owner.type if found.owner else False
    is_longer = found.value.aspect == "size" and (
        is_of_the_cache
        or found.last_word in libraries.GROWING_WITH_THE_CACHE
        or libraries.CACHE_ARGUMENT in found.value.name
    )
    if is_static and (
        is_longer or any(value.name.endswith("max_cache_len") for change in found.changes for value in change.differing)
    ):
        fix = (
            "pad every prompt to one length, on the left, and keep max_new_tokens the same. "
            "Or generate once for the longest prompt first, since a static cache is reused for shorter ones"
        )
        return Advice(fix, "the static cache was allocated anew, for another length", is_reachable=True)
    if is_static or not is_longer:
        return None
    fix = f"pass {_STATIC} to generate(), which allocates the whole cache at once"
    return Advice(
        fix,
        "the key/value cache is growing with each token",
        edits=Edits.of(static_cache(found, context, fix)),
        is_reachable=True,
    )


def static_cache(found: Recompiles, context: Context, what: str) -> Iterator[Edit]:
    if (call := _call_of_generate(found, context)) and not any(
        each.arg == libraries.CACHE_ARGUMENT for each in call[1].keywords
    ):
        caveat = "the cache takes the memory of the longest output, and a model that does not support it raises"
        yield edit_at(call[0], what, Pass(Anchor.of(call[1]), _STATIC), caveats=[caveat], needs_a_run=True)


def _call_of_generate(found: Recompiles, context: Context) -> tuple[Site, ast.Call] | None:
    site = context.site(context.call_of(found.compile))
    return next(((site, call) for call in site.calls("generate") if site.is_own), None)
