"""The messages between `fix` and a process that has kept some of its calls, and tries changes on them."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, NamedTuple

from torchglass import saving
from torchglass.dump import codec
from torchglass.dump.events import Event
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


class Mailbox:
    """One run's folder, as both sides use it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._number = 0

    def claim(self, has_failed: bool) -> bool:
        """Offer to serve. Only the first process that does so may."""
        try:
            (self.folder / "server").touch(exist_ok=False)
        except FileExistsError:
            return False
        saving.replace(self.folder / "ready", json.dumps(has_failed).encode())
        return True

    def is_served(self) -> bool:
        return (self.folder / "ready").exists()

    def has_failed(self) -> bool:
        """Say whether an exception ended the program of the process that serves."""
        return bool(json.loads((self.folder / "ready").read_bytes()))

    def ask(self, request: Request) -> None:
        self._number += 1
        saving.replace(self.folder / f"request_{self._number}", json.dumps(dataclasses.asdict(request)).encode())

    def next_request(self) -> Request | None:
        if not (file := self.folder / f"request_{self._number + 1}").exists():
            return None
        self._number += 1
        return Request(**json.loads(file.read_bytes()))

    @property
    def answer_file(self) -> Path:
        return self.folder / f"answer_{self._number}"


def write_answer(answer: Answer, file: Path) -> None:
    events: list[Event] = [*answer.tried, *answer.differences]
    saving.replace(
        file,
        [
            json.dumps([answer.error, answer.needs_a_run, list(map(vars, answer.made_up)), answer.sides]).encode()
            + b"\n",
            *map(codec.encode, events),
        ],
    )


def read_answer(file: Path) -> Answer:
    head, *lines = file.read_bytes().splitlines()
    error, needs_a_run, made_up, sides = json.loads(head)
    answer = Answer([], [], error, needs_a_run, [MadeUp(**each) for each in made_up], sides)
    answer.add([each for each in map(codec.decode, map(codec.parse, lines)) if isinstance(each, Tried | ResultsDiffer)])
    return answer
