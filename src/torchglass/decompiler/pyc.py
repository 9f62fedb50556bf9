"""Reads the code object in a `.pyc` file."""

from __future__ import annotations

import importlib.util
import marshal
import subprocess
import sys
from pathlib import Path
from types import CodeType

from .errors import DecompilationError

_HEADER_SIZE = 16
_TRIAL = """
import marshal, sys
pending = [marshal.loads(sys.stdin.buffer.read())]
for code in pending:
    code.co_code, list(code.co_lines())
    pending += [constant for constant in code.co_consts if type(constant) is type(code)]
"""
_FIRST_MAGIC = {"3.6": 3360, "3.7": 3390, "3.8": 3400, "3.9": 3420, "3.10": 3430}
"""From 3.11 on, Python 3.n has the fifty numbers from 2900 + 50 n."""


def read_pyc(path: Path) -> CodeType:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise DecompilationError(f"cannot read {path}: {error.strerror}") from None
    if len(data) >= 4 and data[:4] != importlib.util.MAGIC_NUMBER:
        raise DecompilationError(_wrong_magic(path, data))
    if _crashes_python(data[_HEADER_SIZE:]):
        raise DecompilationError(f"{path} is damaged: loading it crashes Python")
    try:
        code = marshal.loads(data[_HEADER_SIZE:])
    except EOFError:
        raise DecompilationError(f"{path} is truncated: it ends after {len(data)} bytes") from None
    except Exception as error:  # Damage shows as ValueError, TypeError, SystemError or MemoryError.
        raise DecompilationError(f"{path} is damaged: {error!r}") from None
    if not isinstance(code, CodeType):
        raise DecompilationError(f"{path} is damaged: it holds no code object")
    return code


def _crashes_python(marshalled: bytes) -> bool:
    """CPython trusts what it unmarshals, so let another process try first."""
    try:
        trial = subprocess.run([sys.executable, "-IS", "-c", _TRIAL], input=marshalled, capture_output=True, timeout=60)
    except (OSError, subprocess.TimeoutExpired):
        return False
    return trial.returncode not in (0, 1)  # 1 is an exception, which this process will meet and report


def _wrong_magic(path: Path, data: bytes) -> str:
    theirs = _version(int.from_bytes(data[:2], "little")) if data[2:4] == b"\r\n" else None
    ours = "{}.{}".format(*sys.version_info)
    if theirs is None:
        return f"{path} is not a .pyc file: it does not start with the magic number of any Python"
    if theirs == ours:
        return f"{path} was compiled by another pre-release or release of Python {ours}, whose bytecode differs"
    return (
        f"{path} was compiled by Python {theirs}, and this is Python {ours}. "
        "Run torchglass under the Python that compiled it (3.10 or later)"
    )


def _version(magic: int) -> str | None:
    if 62171 <= magic <= 62211:
        return "2.7"
    if 3450 <= magic < 5000:
        return f"3.{(magic - 2900) // 50}"
    if 3000 <= magic < 3450:
        return next((name for name, first in reversed(_FIRST_MAGIC.items()) if magic >= first), "3.5 or earlier")
    return None
