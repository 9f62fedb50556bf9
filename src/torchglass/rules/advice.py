"""Defines what a rule says about its evidence. Advice is an edit put into words, or else what is left to do by hand."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from torchglass.analysis import NotApplicable
from torchglass.formats.files import is_library
from torchglass.formats.stacks import Place
from torchglass.rules.edits import Edit


class Edits(NamedTuple):
    found: tuple[Edit, ...] = ()
    """Narrowest first."""
    obstacle: str = ""
    """What stood in the way of the first edit that could not be made."""

    @classmethod
    def of(cls, *makers: Iterable[Edit]) -> Edits:
        """Collect what generators yield. One that raises `NotApplicable` does not keep the next from being asked."""
        found: list[Edit] = []
        obstacles = []
        for maker in makers:
            try:
                found.extend(maker)
            except NotApplicable as reason:
                obstacles.append(str(reason))
        return cls(tuple(dict.fromkeys(found)), next(filter(None, obstacles), ""))

    def again(self) -> Iterator[Edit]:
        """Yield them as their makers did, to be collected with others."""
        yield from self.found
        if self.obstacle:
            raise NotApplicable(self.obstacle)


class Advice(NamedTuple):
    by_hand: str
    """What to do if there is no edit. Nothing has shown that it keeps the results, so it promises no outcome."""
    meaning: str = ""
    """What the evidence amounts to in the program's terms."""
    name: str = ""
    """The name on the user's line that the finding is about. It gives the column."""
    edits: Edits = Edits()
    besides: str = ""
    """Another way, which is worth naming even after an edit."""
    related: tuple[tuple[Place | None, str], ...] = ()
    """Further lines, each with what it does. The finding lists them among its details too."""
    place: Place | None = None
    """The line to change, where the rule knows better than the detector."""
    is_reachable: bool = False
    """Whether `by_hand` can be done in the user's code even if the line is a library's."""
    is_normal: bool = False
    """Whether the evidence is what such a program always has, and so no problem."""
    is_told_first: bool = False
    """Whether `by_hand` is a better way than the edits, as a library's own option is."""
    rule: str = ""
    """The rule's id, which `Context.advise` fills in."""
    general_rule: str = ""
    """The rule that this one is a special case of here. A comment that ignores that one ignores this one too."""

    @property
    def described(self) -> Edit | None:
        """The edit that the words describe."""
        return None if self.is_told_first else next(iter(self.edits.found), None)

    @property
    def words(self) -> str:
        if self.described:
            is_risky = bool(self.described.caveat) and not is_library(self.described.file)
            untried = ". `torchglass fix --unsafe` tries it first" if is_risky else ""
            return self.described.in_words + untried + (f". Or {self.besides}" if self.besides else "")
        if self.edits.obstacle and not (self.is_normal or self.is_told_first):
            return f"{self.by_hand}. `torchglass fix` cannot rewrite it, because {self.edits.obstacle}"
        return self.by_hand
