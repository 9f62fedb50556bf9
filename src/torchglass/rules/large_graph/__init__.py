"""The rules for a graph that a loop has made large."""

from __future__ import annotations

from typing import NamedTuple

from torchglass.dump.history import Compile
from torchglass.formats.stacks import Place, Stack

RULES = ("unrolled-layers", "unrolled-loop")


class Loop(NamedTuple):
    compile: Compile
    top: Place
    """The line that makes most operations."""
    lines: int
    made: int
    total: int
    is_over_layers: bool
    """Whether each round has parameters of its own."""
    calls: Stack = ()
    """The calls that lead to `top`."""
