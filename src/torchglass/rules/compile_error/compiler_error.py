"""The compiler raised an error that no other rule knows."""

from __future__ import annotations

from torchglass.rules.advice import Advice
from torchglass.rules.compile_error import CompileError
from torchglass.rules.context import Context

EXAMPLE = """
 import torch

 class Scale(torch.nn.Module):
     def forward(self, x):
         return x * 2

-program = torch.export.export(Scale(), (torch.ones(2), torch.ones(2)))  # reported
+program = torch.export.export(Scale(), (torch.ones(2),))
 print(program.module()(torch.ones(2)))
"""
LOOKALIKES = ({"(torch.ones(2), torch.ones(2))": "(torch.ones(2),)", "x * 2": "x * 2 if x.sum() > 0 else x"},)


def advise(error: CompileError, context: Context) -> Advice:
    if error.is_export:
        return Advice(
            "call the module with these inputs. If that works, torch.export.draft_export lists what stands in the way"
        )
    check = "run once with TORCH_COMPILE_DISABLE=1. If that works"
    return Advice(
        f"{check}, leave this function uncompiled with torch.compiler.disable, and report the error to PyTorch"
    )
