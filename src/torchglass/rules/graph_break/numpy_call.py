"""Dynamo translates NumPy into PyTorch, and has no translation for this function."""

from __future__ import annotations

from torchglass.formats.breaks import BreakType
from torchglass.rules.advice import Advice, Edits
from torchglass.rules.context import Context
from torchglass.rules.graph_break import Break, hoisting, twins

EXAMPLE = """
 import torch
 import numpy

+levels = torch.from_numpy(numpy.interp([0.5, 1.0], [0, 1], [0, 2]))

 @torch.compile(backend="eager")
 def step(x):
-    levels = torch.from_numpy(numpy.interp([0.5, 1.0], [0, 1], [0, 2]))  # reported
     return x[:2] * levels

 print(step(torch.ones(4)))
"""
LOOKALIKES = ({"numpy.interp([0.5, 1.0], [0, 1], [0, 2])": "numpy.ones(2)"},)


def advise(found: Break, context: Context) -> Advice | None:
    if not found.is_a(BreakType.NUMPY):
        return None
    name, edits = found.reason.subject, Edits.of(twins.edits(found.site), hoisting.edits(found.site))
    fix = "compute it with PyTorch's own operations, or outside the compiled function"
    return Advice(fix, f"NumPy's {name or 'function'} cannot be traced", name, edits)
