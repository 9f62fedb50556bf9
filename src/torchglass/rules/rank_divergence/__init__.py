"""The rules for ranks that did not compile alike."""

from __future__ import annotations

from typing import NamedTuple

RULES = ("ranks-differ",)


class Split(NamedTuple):
    kind: str
    """That of a finding that only the unusual ranks have, if there is one."""
    fix: str
    """That finding's advice."""
    has_equal_counts: bool
    """Whether every rank compiled the function equally often."""
