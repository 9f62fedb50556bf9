"""`Decompiler`: depyf's way to ask for source with options."""

from __future__ import annotations

from dataclasses import dataclass
from types import CodeType

from torchglass.decompiler.pipeline import checked_text
from torchglass.decompiler.source import Style
from torchglass.decompiler.targets import find_code


@dataclass(init=False, unsafe_hash=True)
class Decompiler:
    """Decompiles one code object or callable, as `torchglass.decompile` does."""

    code: CodeType

    def __init__(self, code: object) -> None:
        self.code = find_code(code)

    def decompile(self, indentation: int = 4, temp_prefix: str = "__temp_", overwite_fn_name: str | None = None) -> str:
        """Verified source, with `indentation` spaces a level and temporaries whose names start with `temp_prefix`.

        `overwite_fn_name`, spelled as in depyf, names the `def`.
        """
        if not isinstance(indentation, int) or indentation < 1:
            raise ValueError(f"indentation must be a number of spaces, 1 or more, not {indentation!r}")
        if not isinstance(temp_prefix, str) or not temp_prefix.isidentifier():
            raise ValueError(f"temp_prefix must be the start of a Python name, such as '__temp_', not {temp_prefix!r}")
        return checked_text(self.code, Style(overwite_fn_name, indentation=indentation, temporary_prefix=temp_prefix))
