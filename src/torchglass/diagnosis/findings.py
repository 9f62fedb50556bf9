"""What a diagnosis is made of."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass, field
from typing import Any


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
    _compiles: tuple[tuple[str, int], ...] = field(default=(), repr=False, compare=False)
    """The compiles that it is about: the name of a process, and the compile's number there."""


def as_json(finding: Finding) -> dict[str, Any]:
    return {each.name: getattr(finding, each.name) for each in dataclasses.fields(finding) if each.name[0] != "_"}


def compiles_of(finding: Finding) -> tuple[tuple[str, int], ...]:
    return finding._compiles


@dataclass(frozen=True)
class Divergence:
    """A piece of a function that the ranks did not all compile alike."""

    function: str
    groups: list[tuple[list[int], str]]
    """The ranks that agree with one another, and what they did, such as "compiled it 2 times". Largest first."""


@dataclass(frozen=True)
class Diagnosis:
    findings: list[Finding]
    """Costliest first."""
    notes: list[str]
    """What could not be read or checked, each said once."""
    divergences: list[Divergence]
    verdict: str
    """One line that sums up the run."""
