"""Bytecode to verified source. `docs/decompiler.md` walks through the stages."""

from __future__ import annotations

from .errors import DecompilationError
from .pipeline import checked_text
from .targets import find_code

__all__ = ["DecompilationError", "decompile"]


def decompile(code_or_callable: object) -> str:
    """Python source for a function or code object, made from its bytecode alone.

    The result is one `def`, or the statements of a module or class. It is proved equivalent to the
    bytecode; if not, it starts with `# UNVERIFIED: <reason>` and a warning is issued.

    Raises `DecompilationError` where no text is possible: for an object without bytecode, such as a builtin,
    for damaged bytecode, and for nesting past the limits in `docs/decompiler.md`.
    """
    return checked_text(find_code(code_or_callable))
