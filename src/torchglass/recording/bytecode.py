"""The code objects that `log_bytecode` keeps beside a frame's source."""

from __future__ import annotations

import importlib
import importlib.util
import sys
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


def require_dill() -> None:
    if importlib.util.find_spec("dill") is None:
        raise ModuleNotFoundError("logging bytecode needs dill: pip install 'torchglass[dill]'", name="dill")


def pickled(code: CodeType) -> bytes:
    """marshal will not do: Dynamo's constants include dtypes, classes and the module's globals."""
    require_dill()
    first = "dill" not in sys.modules
    dill = importlib.import_module("dill")
    if first:
        dill.extend(False)  # Its import changes what the program's own pickle accepts.
    return bytes(dill.dumps(code))
