"""Stage 1: the only code that knows CPython's opcodes and versions."""

from __future__ import annotations

from types import CodeType

from . import exceptions, functions, opcodes, variables  # noqa: F401 (they fill the registry)
from .block_stack import assign_handlers
from .idioms import normalise
from .instructions import Instruction, read
from .versions import HAS_EXCEPTION_TABLE


def decode(code: CodeType) -> list[Instruction]:
    instructions = read(code)
    return normalise(instructions if HAS_EXCEPTION_TABLE else assign_handlers(instructions), code)
