"""A frame's bytecode: as a listing for the record, and as the code objects that `log_bytecode` keeps."""

from __future__ import annotations

import dis
import importlib
import importlib.util
import sys
from collections.abc import Mapping
from types import CodeType

ORIGINAL = "original_bytecode"
TRANSFORMED = "transformed_bytecode"
RECOMPILED = "decompiled_and_compiled_back_bytecode"
KINDS = {
    ORIGINAL: "The frame's own code object, for dill",
    TRANSFORMED: "Dynamo's code object, for dill",
    RECOMPILED: "The code object that the source compiles to, for dill",
}
"""By the ending of the file's name."""
_LITERALS = (type(None), bool, int, float, str, bytes)
_LONGEST_CONSTANT = 80


class _Shown:
    """Stands in for a constant, because `dis` would call the `__repr__` of the program's own objects."""

    def __init__(self, value: object) -> None:
        self._text = _spelled(value, depth=2)[:_LONGEST_CONSTANT]

    def __repr__(self) -> str:
        return self._text


def _spelled(value: object, depth: int) -> str:
    if type(value) is tuple and depth:
        items = ", ".join(_spelled(item, depth - 1) for item in value[:_LONGEST_CONSTANT])
        return f"({items},)" if len(value) == 1 else f"({items})"
    if type(value) is CodeType:
        return f"<code {value.co_name}>"
    is_huge = type(value) is int and value.bit_length() > 256
    return (
        repr(value) if any(type(value) is kind for kind in _LITERALS) and not is_huge else f"<{type(value).__name__}>"
    )


def disassembled(code: CodeType, aliases: Mapping[str, str]) -> str:
    """List instructions in the form of `events.Bytecode`, with Dynamo's globals named as the source names them."""
    names = tuple(aliases.get(name, name) for name in code.co_names)
    harmless = code.replace(co_consts=tuple(map(_Shown, code.co_consts)), co_names=names)
    lines = {offset: line or "" for start, end, line in code.co_lines() for offset in range(start, end, 2)}
    return "\n".join(
        f"{step.offset}\t{lines.get(step.offset, '')}\t{step.opname}\t"
        f"{step.argrepr or ('' if step.arg is None else step.arg)}"
        for step in dis.get_instructions(harmless)
    )


def require_dill() -> None:
    if importlib.util.find_spec("dill") is None:
        raise ModuleNotFoundError("logging bytecode needs dill: pip install dill", name="dill")


def pickled(code: CodeType) -> bytes:
    """marshal will not do: Dynamo's constants include dtypes, classes and the module's globals."""
    require_dill()
    first = "dill" not in sys.modules
    dill = importlib.import_module("dill")
    if first:
        dill.extend(False)  # Its import changes what the program's own pickle accepts.
    return bytes(dill.dumps(code))
