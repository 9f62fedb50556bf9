"""A library keeps state of its own, which differs between calls or between layers.

That state is not yours to set. The finding names the library's option that does without it, as `use_cache=False` does
for the key/value cache of transformers in training.
"""

from __future__ import annotations

from torchglass.formats.files import is_library
from torchglass.rules import libraries
from torchglass.rules.advice import Advice
from torchglass.rules.context import Context
from torchglass.rules.recompile import Recompiles

EXAMPLE = """
 import torch
 from transformers import LlamaConfig, LlamaForCausalLM

 torch.manual_seed(0)
 config = LlamaConfig(vocab_size=50, hidden_size=8, intermediate_size=8, num_hidden_layers=3, num_attention_heads=2)
 model = LlamaForCausalLM(config).train()
+model.config.use_cache = False
 for layer in model.model.layers:
     layer.compile(backend="eager")
 tokens = torch.tensor([[5, 6, 7]])
 print(f"{model(tokens, labels=tokens).loss:.4f}")  # reported
"""
LOOKALIKES = ({"tokens = torch": "model.config.use_cache = False\nmodel(torch.tensor([[5, 6]]))\ntokens = torch"},)


def advise(found: Recompiles, context: Context) -> Advice | None:
    if found.call.is_generating or (found.assigned and not is_library(found.assigned.file)):
        return None
    classes = [name for owner in found.owners for name in (owner.type, *owner.bases)]
    readers = [
        libraries.name_of(call) for change in found.changes[:1] for call in (*change.compile.callers, *change.read)
    ]
    option = libraries.option_for(classes, libraries.OF_CLASSES) or libraries.option_for(
        readers[-4:], libraries.IN_FUNCTIONS
    )
    if option is None or (found.reader.is_own and found.owner is None):
        return None
    general = context.advise("recompile", found, after="library-state")
    if general.is_normal:
        return None
    return Advice(
        option.advice,
        option.meaning,
        edits=general.edits,
        is_reachable=True,
        is_told_first=True,
        general_rule=general.rule,
    )
