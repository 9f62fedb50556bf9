"""The rules for a function that compiling has made slower."""

from __future__ import annotations

from typing import NamedTuple

from torchglass.dump.history import Compile
from torchglass.dump.run_time import Function

RULES = ("slow-line", "call-overhead", "slow-graphs")


class Slower(NamedTuple):
    function: Function
    compiles: list[Compile]
