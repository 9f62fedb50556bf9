"""Inductor builds its kernels for the CPU with a C++ compiler, and found none."""

from __future__ import annotations

from torchglass.formats.errors import Fault
from torchglass.rules.advice import Advice
from torchglass.rules.compile_error import CompileError
from torchglass.rules.context import Context

EXAMPLE = """
 import torch
 import torch._inductor.config

 torch._inductor.config.cpp.cxx = (None, "no-such-compiler")

-@torch.compile  # reported
-def wave(x):
+@torch.compile(backend="aot_eager")
+def wave(x):
     return x.sin() + 1

 print(wave(torch.ones(2)))
"""
LOOKALIKES = ({"@torch.compile": "@torch.compile(backend=lambda graph, inputs: graph.no_compiler())"},)


def advise(error: CompileError, context: Context) -> Advice | None:
    if error.text.fault is not Fault.NO_CXX:
        return None
    return Advice("install a C++ compiler such as g++, or name one in the variable CXX")
