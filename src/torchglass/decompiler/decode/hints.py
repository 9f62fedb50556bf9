"""What a code object gives away about the source around it."""

from __future__ import annotations

import dis
import itertools
from types import CodeType

from . import decode
from .versions import ANNOTATIONS_ARE_DEFERRED, HAS_EXCEPTION_TABLE, NULL_FOLLOWS_CALLABLE

_CACHE, _PUSH_NULL = dis.opmap.get("CACHE"), dis.opmap.get("PUSH_NULL")
_LOAD_GLOBAL, _LOAD_ATTR = dis.opmap["LOAD_GLOBAL"], dis.opmap["LOAD_ATTR"]


def is_annotate(code: CodeType) -> bool:
    """Whether the compiler made this function, to compute annotations on demand. A person may write one too."""
    if not ANNOTATIONS_ARE_DEFERRED or code.co_name != "__annotate__":
        return False
    # The compiler's own starts by refusing unknown formats, with an exception that no name is looked up for.
    return any(i.name == "LOAD_BUILTIN" and i.value == "NotImplementedError" for i in decode(code))


def seem_imported(code: CodeType) -> set[str]:
    """The globals that `code` calls attributes of, as `os.getcwd()` is compiled where the module imports `os`.

    This is a guess, on which only speed may depend.
    """
    if not HAS_EXCEPTION_TABLE:
        return set()
    raw = code.co_code
    units = [unit for unit in zip(raw[::2], raw[1::2], strict=True) if unit[0] != _CACHE]
    return {
        code.co_names[arg >> 1]
        for index, ((opcode, arg), (following, _)) in enumerate(itertools.pairwise(units[:-1]))
        if opcode == _LOAD_GLOBAL
        and following == _LOAD_ATTR
        and (units[index + 2][0] == _PUSH_NULL if NULL_FOLLOWS_CALLABLE else arg & 1)
    }
