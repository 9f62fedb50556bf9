"""Defines findings as data. Each view words them in its own way."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from torchglass.formats.stacks import Place

SEVERE = ("nonfinite", "mismatch", "compile_error", "rank_divergence")
"""The kinds that mean a wrong result or a failure, the worst first. The other kinds only cost time."""


@dataclass(frozen=True)
class Related:
    """A further line that plays a part in a finding."""

    file: str
    line: int
    note: str
    """What the line does, such as "assigns self.phase"."""


class Advice(NamedTuple):
    """What a rule says about the evidence."""

    fix: str
    meaning: str = ""
    """What the evidence amounts to in the program's terms."""
    name: str = ""
    """The name on the user's line that the finding is about. It gives the column."""
    settings: tuple[str, ...] = ()
    """Statements that would fix it from the top of the program, even where the line is a library's."""
    related: tuple[tuple[Place | None, str], ...] = ()
    """Further lines, each with what it does. The finding lists them among its details too."""
    place: Place | None = None
    """The line to change, where the rule knows better than the detector."""
    is_reachable: bool = False
    """Whether the fix can be made in the user's code even if the line is a library's."""
    is_normal: bool = False
    """Whether the evidence is what such a program always has, and so no problem."""
    rule: str = ""
    """The rule's id, which `Context.advise` fills in."""


@dataclass(frozen=True)
class Finding:
    """Something that is wrong or slow, at the line to change. What is unknown is None."""

    kind: str
    function: str | None
    file: str | None
    line: int | None
    summary: str
    fix: str | None
    count: int | None = None
    seconds: float | None = None
    ranks: list[int] | None = None
    code: str | None = None
    """The text of the line, as it was recorded."""
    details: list[str] = field(default_factory=list)
    """The evidence, a sentence each."""
    rule: str | None = None
    column: int | None = None
    """In characters, from 1: of the name that the finding is about, or else of the line's first word."""
    related: list[Related] = field(default_factory=list)
    calls: int | None = None
    """How often its code ran, if that was measured."""
    run_seconds: float | None = None
    """What it cost at run time."""
    _settings: tuple[str, ...] = field(default=(), repr=False, compare=False)
    _recompiles: int = field(default=0, repr=False, compare=False)
    """Of a graph break, the recompiles that follow from it."""
    _cause: str = field(default="", repr=False, compare=False)
    """What tells it from others of its kind on its line, in words that do not vary between ranks or runs."""
    _runs_eagerly: bool = field(default=False, repr=False, compare=False)
    _is_normal: bool = field(default=False, repr=False, compare=False)
    _compiles: tuple[tuple[str, int], ...] = field(default=(), repr=False, compare=False)
    """The compiles that it is about: the name of a process, and the compile's number there."""


def as_json(finding: Finding) -> dict[str, Any]:
    return {name: value for name, value in dataclasses.asdict(finding).items() if not name.startswith("_")}


def compiles_of(finding: Finding) -> tuple[tuple[str, int], ...]:
    return finding._compiles


def settings_of(finding: Finding) -> tuple[str, ...]:
    return finding._settings


def recompiles_in(finding: Finding) -> int:
    return (finding.count or 0) if finding.kind == "recompile" else finding._recompiles


def runs_eagerly(finding: Finding) -> bool:
    """Whether Dynamo has given up on a function because of it."""
    return finding._runs_eagerly


def is_alarming(finding: Finding) -> bool:
    """Whether views show it in red: it is severe, or a function is no longer compiled."""
    return finding.kind in SEVERE or runs_eagerly(finding)


def is_cold_cache(finding: Finding) -> bool:
    """Whether it is only a cold cache, which every first run has."""
    return finding.rule == "cold-cache"


def is_normal(finding: Finding) -> bool:
    """Whether such a program always has it, as with one variant for training and one for evaluation."""
    return finding._is_normal


def is_harmless(finding: Finding) -> bool:
    """Whether it is no problem, so that no verdict counts it."""
    return is_cold_cache(finding) or is_normal(finding)


def urgency(finding: Finding) -> int:
    """Rank first wrong results and failures, then what is no longer compiled, then other problems."""
    if finding.kind in SEVERE:
        return SEVERE.index(finding.kind)
    return len(SEVERE) + [runs_eagerly(finding), not is_harmless(finding), is_normal(finding), True].index(True)


def identity(finding: Finding) -> tuple[str | None, ...]:
    """Return what stays the same when lines move or files are renamed."""
    return finding.kind, finding.function, finding.code, finding._cause
