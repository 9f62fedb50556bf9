"""Dynamo leaves PyTorch's recurrent modules to eager mode.

They are one fused kernel already, so little is lost. `torch._dynamo.config.allow_rnn = True` traces them, but it
unrolls the sequence and can crash in training. `torchglass fix --unsafe` tries that setting, and keeps it only if the
program's calls then agree with eager and are no slower.
"""

from __future__ import annotations

from torchglass.formats.breaks import BreakType
from torchglass.rules import settings
from torchglass.rules.advice import Advice, Edits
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

_ALLOW_RNN = settings.Setting(
    "torch._dynamo.config.allow_rnn = True",
    "each new length of a sequence can compile again, and a packed sequence or a backward may raise",
)


def advise(found: Break, context: Context) -> Advice | None:
    if found.callee.startswith("torch.nn.utils.rnn.pa") and found.is_a(BreakType.SKIPPED_FUNCTION):
        fix = "compile the layers before and after the packed sequence, and leave what works on it eager"
        return Advice(fix, "Dynamo does not trace packed sequences", is_reachable=True)
    if not found.is_a(BreakType.RNN):
        return None
    fix = (
        "compile the layers before and after it, and leave it eager. torch._dynamo.config.allow_rnn = True "
        "traces it, but can crash training"
    )
    edits = Edits.of(settings.declared(context, found.compile, _ALLOW_RNN))
    meaning = "Dynamo does not trace RNN, GRU or LSTM modules"
    return Advice(fix, meaning, edits=edits, is_reachable=True, is_told_first=True)
