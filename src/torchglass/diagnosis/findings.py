"""Defines findings as data. Each view words them in its own way."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

from torchglass import rules
from torchglass.dump.history import Compile
from torchglass.formats.stacks import Place
from torchglass.rules.advice import Advice, Edits
from torchglass.rules.context import Context

SEVERE = ("nonfinite", "mismatch", "compile_error", "rank_divergence")
"""The kinds that mean a wrong result or a failure, the worst first. The other kinds only cost time."""


@dataclass(frozen=True)
class Related:
    """A further line that plays a part in a finding."""

    file: str
    line: int
    note: str
    """What the line does, such as "assigns self.phase"."""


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
    new_code: str | None = None
    """The lines that `fix` refers to as the code below."""
    _edits: Edits = field(default=Edits(), repr=False, compare=False)
    _general_rule: str = field(default="", repr=False, compare=False)
    _recompiles: int = field(default=0, repr=False, compare=False)
    """Of a graph break, the recompiles that follow from it."""
    _cause: str = field(default="", repr=False, compare=False)
    """What tells it from others of its kind on its line, in words that do not vary between ranks or runs."""
    _runs_eagerly: bool = field(default=False, repr=False, compare=False)
    _is_normal: bool = field(default=False, repr=False, compare=False)
    _compiles: tuple[tuple[str, int], ...] = field(default=(), repr=False, compare=False)
    """The compiles that it is about: the name of a process, and the compile's number there."""
    _measured_in: Place | None = field(default=None, repr=False, compare=False)
    """The measured function whose calls it affects."""
    _title: str = field(default="", repr=False, compare=False)
    """What to call it, where the name of its kind would mislead."""
    _traceback: str = field(default="", repr=False, compare=False)


def finding_for(
    context: Context,
    advice: Advice,
    place: Place | None,
    function: str | None,
    summary: str,
    *,
    cause: str,
    compiles: Iterable[Compile],
    count: int | None = None,
    seconds: float | None = None,
    details: Iterable[str] = (),
    related: Iterable[tuple[Place | None, str]] = (),
    eagerly: bool = False,
) -> Finding:
    """Make a finding. Of `related`, it keeps the places that are known and are not its own."""
    place = context.quoted(advice.place or place)
    known = place if place and place.line > 0 else None
    pointers = [(context.quoted(at), note) for at, note in advice.related if at and str(at) != str(known)]
    others = (Related(at.file, at.line, note) for at, note in (*pointers, *related) if at and at.line > 0)
    is_recorded = known is not None and context.program.is_recorded(known.file)
    return Finding(
        rules.kinds_by_id()[advice.rule],
        function,
        known.file if known else None,
        known.line if known else None,
        summary,
        advice.words,
        count,
        None if seconds is None else round(seconds, 3),
        code=place.code or None if place else None,
        details=[*(f"{at} {note}" + (f": {at.code}" if at and at.code else "") for at, note in pointers), *details],
        rule=advice.rule,
        column=context.site(known).column(advice.name) if is_recorded else None,
        related=[at for at in dict.fromkeys(others) if not known or (at.file, at.line) != (known.file, known.line)],
        new_code=(advice.described and advice.described.new_code) or None,
        _edits=advice.edits,
        _general_rule=advice.general_rule,
        _cause=cause,
        _runs_eagerly=eagerly,
        _is_normal=advice.is_normal and not eagerly,
        _compiles=tuple(dict.fromkeys(("", each.started.compile or 0) for each in compiles if each.started)),
    )


def as_json(finding: Finding) -> dict[str, Any]:
    return {
        name: value
        for name, value in dataclasses.asdict(dataclasses.replace(finding, _edits=Edits())).items()
        if not name.startswith("_")
    }


def compiles_of(finding: Finding) -> tuple[tuple[str, int], ...]:
    return finding._compiles


def edits_of(finding: Finding) -> Edits:
    return finding._edits


def measured_in(finding: Finding) -> Place | None:
    return finding._measured_in


def title_of(finding: Finding) -> str:
    return finding._title


def traceback_of(finding: Finding) -> str:
    return finding._traceback


def is_named_by(finding: Finding, rules: Collection[str]) -> bool:
    """Say whether one of the rules is the finding's own, or the general one of which that is a special case."""
    return finding.rule in rules or finding._general_rule in rules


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
