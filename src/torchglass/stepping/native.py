"""The native layer: the C header, and gdb on Inductor's kernels."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

_HERE = Path(__file__).absolute().parent


def get_include() -> str:
    """The folder to put on a C or C++ compiler's include path, for `#include <torchglass/debug.h>`."""
    return str(_HERE / "include")


def under_gdb(program: Sequence[str], commands: Sequence[str]) -> list[str]:
    """The command that runs a program until its first kernel, and then gives gdb the commands."""
    setup = ["-quiet", "-iex", "set debuginfod enabled off", "-x", str(_HERE / "kernels.gdb")]
    return ["gdb", *setup, *(word for command in ("run", *commands) for word in ("-ex", command)), "--args", *program]
