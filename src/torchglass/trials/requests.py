"""The messages between `fix` and a process that has kept some of its calls, and tries changes on them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

from torchglass.dump.measurements import ResultsDiffer, Tried

PROBE = "__torchglass_side__"
"""The built-in function that a copy of the original calls with each test that an edit rewrites, and its number."""


class Branch(NamedTuple):
    place: str
    numbers: Sequence[float]
    """The constants that its test compares with."""


@dataclass(frozen=True)
class MadeUp:
    """What the patched code did with an input that was made from one of the program's."""

    AGREES: ClassVar = "agrees"
    BOTH_RAISE: ClassVar = "raises, as the original does"
    DIFFERS: ClassVar = "differs"
    RAISES: ClassVar = "raises, and the original does not"
    DOES_NOT_RAISE: ClassVar = "does not raise, and the original does"

    function: str
    input: str
    outcome: str
    how: str = ""
    arguments: str = ""
    """Those for which it does not agree."""
    may_raise: bool = False
    """Whether programs seldom meet such an input, so that an unsafe edit may refuse it."""


@dataclass(frozen=True)
class Request:
    """Compare the kept calls with the original code in eager mode."""

    seconds: float = 0
    """For timing them."""
    dump: str = ""
    """If this names a folder, they are first compiled anew with the changes below, and that is recorded there."""
    sources: dict[str, str] = field(default_factory=dict)
    """For the real path of a file, the patched copy whose functions are to run."""
    statements: list[str] = field(default_factory=list)
    """Settings to run first."""
    arguments: list[tuple[str, int, int, str]] = field(default_factory=list)
    """A keyword for the call of `torch.compile` that is in this file, between these lines."""
    probes: dict[str, str] | None = None
    """If given, made-up inputs are tried too. It has copies of the original files that call `PROBE`."""
    branches: list[Branch] = field(default_factory=list)
    is_last: bool = False
    """If so, nothing is asked, and the process goes on to its end."""


@dataclass
class Answer:
    tried: list[Tried] = field(default_factory=list)
    differences: list[ResultsDiffer] = field(default_factory=list)
    error: str | None = None
    """What a compiled call raised."""
    needs_a_run: bool = False
    """Whether the changes cannot be made in a running process."""
    made_up: list[MadeUp] = field(default_factory=list)
    sides: dict[str, list[bool]] = field(default_factory=dict)
    """For the place of each branch that an edit rewrites, the outcomes of its test in the calls that were compared."""

    def add(self, events: list[Tried | ResultsDiffer]) -> None:
        self.tried += [each for each in events if isinstance(each, Tried)]
        self.differences += [each for each in events if isinstance(each, ResultsDiffer)]
