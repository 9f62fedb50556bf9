"""Under `generate()`, the first call has the whole prompt, and each later call has one token.

One variant for each is normal.
"""

from __future__ import annotations

from torchglass.formats.guarded_values import GuardedValue
from torchglass.rules.advice import Advice
from torchglass.rules.context import Context
from torchglass.rules.recompile import Change, Recompiles

EXAMPLE = """
 import torch
 from transformers import LlamaConfig, LlamaForCausalLM

 torch.manual_seed(0)
 config = LlamaConfig(vocab_size=50, hidden_size=8, intermediate_size=8, num_hidden_layers=1, num_attention_heads=2)
 model = LlamaForCausalLM(config).eval()
 model.forward = torch.compile(model.forward, backend="eager")
 prompt = torch.tensor([[5, 6, 7]])
-print(model.generate(prompt, max_new_tokens=2)[0, :4])  # reported
+print(model.generate(prompt, max_new_tokens=1)[0, :4])
"""
LOOKALIKES = (
    {"max_new_tokens=2)[0, :4])": "max_new_tokens=1), model.generate(prompt.repeat(2, 1), max_new_tokens=1))"},
)


def advise(found: Recompiles, context: Context) -> Advice | None:
    def is_the_turn(change: Change) -> bool:
        lengths = [
            value
            for value in change.differing
            if value.aspect == "size" and (value.position or _is_a_vector(value, change))
        ]
        sizes = {
            assumed[value].value for assumed in (change.before, change.after) for value in lengths if value in assumed
        }
        return "1" in sizes or any(value.name.endswith(".is_initialized") for value in change.differing)

    if found.is_at_limit or not (
        found.call.is_generating and len(found.changes) <= 2 and all(map(is_the_turn, found.changes))
    ):
        return None
    fix = "nothing needs to change: one variant for the prompt and one for later tokens is normal"
    return Advice(fix, "the first call has the whole prompt, and each later one a single token", is_normal=True)


def _is_a_vector(size: GuardedValue, change: Change) -> bool:
    """Tell the positions, which have no batch dimension, from a batch of one."""
    rank = change.before.get(GuardedValue(size.name, "rank"))
    return rank is not None and rank.value == "1"
