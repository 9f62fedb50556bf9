"""Inductor builds its kernels for the CPU with a C++ compiler, and found none."""

from __future__ import annotations

from torchglass.formats.errors import Fault
from torchglass.rules.advice import Advice
from torchglass.rules.compile_error import CompileError
from torchglass.rules.context import Context


def advise(error: CompileError, context: Context) -> Advice | None:
    if error.text.fault is not Fault.NO_CXX:
        return None
    return Advice("install a C++ compiler such as g++, or name one in the variable CXX")
