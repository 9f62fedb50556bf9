"""Dynamo leaves PyTorch's recurrent modules to eager mode.

They are one fused kernel already, so little is lost. `torch._dynamo.config.allow_rnn = True` traces them, but it
unrolls the sequence and can crash in training.
"""

from __future__ import annotations

from torchglass.formats.breaks import BreakType
from torchglass.rules.advice import Advice
from torchglass.rules.context import Context
from torchglass.rules.graph_break import Break

EXAMPLE = """
 import torch

 torch.manual_seed(0)
 rnn = torch.nn.GRU(4, 2)

+@torch.compile(backend="eager")
 def head(hidden):
     return hidden.tanh() * 2

-@torch.compile(backend="eager")
 def step(x):
     return head(rnn(x)[0])  # reported

 print(step(torch.ones(3, 4)).tolist())
"""
LOOKALIKES = ({"torch.nn.GRU(4, 2)": "torch.nn.GRUCell(4, 2)"},)


def advise(found: Break, context: Context) -> Advice | None:
    if not (found.is_a(BreakType.RNN)):
        return None
    fix = (
        "compile the layers before and after it, and leave it eager. torch._dynamo.config.allow_rnn = True "
        "traces it, but can crash training"
    )
    return Advice(fix, "Dynamo does not trace RNN, GRU or LSTM modules", is_reachable=True)
