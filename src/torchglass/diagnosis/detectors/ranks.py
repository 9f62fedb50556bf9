"""Finds where the ranks of a job did not compile alike. This detector alone sees more than one process."""

from __future__ import annotations

import dataclasses
import itertools
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from torchglass.diagnosis.findings import Finding, compiles_of, finding_for
from torchglass.diagnosis.layout import name_ranks
from torchglass.dump import events, stages
from torchglass.dump.events import Place
from torchglass.dump.history import Compile, History
from torchglass.dump.text import count
from torchglass.rules.context import Context
from torchglass.rules.rank_divergence import Split

_COLLECTIVE = re.compile(r"\b_?c10d(?:_functional)?(?:_autograd)?\.(?!wait_tensor)(\w+?)_?\b")
_EXPLAINING = ("recompile", "graph_break", "compile_error")


class Divergence(NamedTuple):
    """A function that the ranks did not all compile alike."""

    function: str
    groups: list[tuple[list[int], str]]
    """The ranks that agree with one another, and what they did, such as "compiled it 2 times". Largest first."""


@dataclass(frozen=True)
class _Behaviour:
    """What one rank did with one function."""

    compiles: int = 0
    causes: tuple[str, ...] = ()
    breaks: tuple[int, ...] = ()
    failed: bool = False
    collectives: tuple[str, ...] = ()


@dataclass
class _Function:
    place: Place | None
    name: str | None
    is_pytorchs: bool
    ranks: dict[_Behaviour, list[int]] = field(default_factory=dict)
    evidence: dict[_Behaviour, list[Finding]] = field(default_factory=dict)
    """The findings about it, on the first rank that did so."""


class RankComparison:
    """Takes the ranks one by one, and keeps only what tells them apart."""

    def __init__(self) -> None:
        self.ranks: list[int] = []
        self._functions: dict[tuple[str, int, str], _Function] = {}

    def add(self, rank: int, context: Context, findings: list[Finding]) -> None:
        self.ranks.append(rank)
        compiles: dict[tuple[str, int, str], list[Compile]] = {}
        for compile in context.history.compiles.values():
            if function := context.history.function_of(compile):
                place = function.place  # Another machine may keep the file in another folder.
                compiles.setdefault((os.path.basename(place.file), place.line, place.function), []).append(compile)
        about: dict[int, list[Finding]] = {}
        for finding in findings:
            for _, number in compiles_of(finding):
                about.setdefault(number, []).append(finding)
        for key, own in compiles.items():
            related = [each for c in own if c.started for each in about.get(c.started.compile or 0, ())]
            behaviour = _Behaviour(
                len(own),
                tuple(sorted({each._cause for each in related if each.kind == "recompile"})),
                tuple(sorted({each.line or 0 for each in related if each.kind == "graph_break"})),
                any(each.kind == "compile_error" for each in related),
                tuple(itertools.chain.from_iterable(_collectives(compile, context.text_of) for compile in own)),
            )
            home = context.quoted(context.home(own[0]))
            function_of_rank = _Function(home, context.history.name_of(own[0]), context.is_pytorchs(own[0]))
            entry = self._functions.setdefault(key, function_of_rank)
            entry.ranks.setdefault(behaviour, []).append(rank)
            entry.evidence.setdefault(behaviour, related)

    def divergences(self) -> list[Divergence]:
        return [
            Divergence(str(function.name), [(ranks, _describe(behaviour, groups)) for behaviour, ranks in groups])
            for function, groups in self._disagreements()
        ]

    def findings(self) -> Iterator[Finding]:
        """Yield one for each way in which the ranks differ. Its cause is sought in the user's first function."""
        by_split: dict[object, list[tuple[_Function, list[tuple[_Behaviour, list[int]]]]]] = {}
        for function, groups in self._disagreements():
            split = frozenset(tuple(ranks) for _, ranks in groups)
            by_split.setdefault(split, []).append((function, groups))
        for alike in by_split.values():
            first, *later = sorted(alike, key=lambda each: each[0].is_pytorchs)
            finding = _finding(*first)
            if later:
                names = ", ".join(str(function.name) for function, _ in later[:4]) + (", ..." if len(later) > 4 else "")
                finding = dataclasses.replace(finding, details=[*finding.details, f"they also differ in {names}"])
            yield finding

    def _disagreements(self) -> Iterator[tuple[_Function, list[tuple[_Behaviour, list[int]]]]]:
        for function in self._functions.values():
            groups = dict(function.ranks)
            present = {rank for ranks in groups.values() for rank in ranks}
            if absent := [rank for rank in self.ranks if rank not in present]:
                groups[_Behaviour()] = absent
            if len(groups) > 1:  # The usual behaviour comes first. In a tie, that is the one with less going on.
                order = sorted(groups, key=lambda c: (-len(groups[c]), c.failed, c.compiles, len(c.breaks), groups[c]))
                yield function, [(behaviour, groups[behaviour]) for behaviour in order]


def _collectives(compile: Compile, text_of: Callable[[str], str | None]) -> list[str]:
    """Name its collectives, in the order that Inductor gave them or, with another backend, in the program's."""
    lines = [operation for each in compile.of(events.Collectives) for operation in each.operations]
    if not lines:  # A cache hit brings the wrapper back, but not the schedule.
        last = stages.KERNEL if any(each.stage == stages.KERNEL.name for each in compile.artifacts) else stages.CAPTURED
        texts = (text_of(each.file) or "" for each in compile.artifacts if each.stage == last.name)
        lines = [line.strip() for text in texts if "c10d" in text for line in text.split("\n")]
    calls = (_COLLECTIVE.search(line) for line in lines if not line.startswith(("#", "assert")))
    return [call[1] for call in calls if call]


def _describe(behaviour: _Behaviour, groups: list[tuple[_Behaviour, list[int]]]) -> str:
    """Describe a behaviour in the respects in which the groups differ."""

    def varies(respect: str) -> bool:
        return len({getattr(other, respect) for other, _ in groups if other.compiles}) > 1

    if not behaviour.compiles:
        return "never compiled it"
    words = ["failed to compile it"] if behaviour.failed else []
    if not behaviour.failed and (
        varies("compiles") or varies("failed") or not all(other.compiles for other, _ in groups)
    ):
        words.append(f"compiled {count(behaviour.compiles, 'frame')}")
    if varies("causes") and not varies("compiles"):
        words.append(f"recompiled for {', '.join(behaviour.causes) or 'no known reason'}")
    if varies("breaks"):
        lines = ", ".join(map(str, behaviour.breaks))
        words.append(f"broke the graph at line {lines}" if lines else "had no graph break")
    if varies("collectives") and not varies("compiles"):
        sequences = [other.collectives for other, _ in groups if other.compiles]
        at = next(n for n, calls in enumerate(itertools.zip_longest(*sequences)) if len(set(calls)) > 1)
        words.append(f"had {''.join(behaviour.collectives[at : at + 1]) or 'nothing'} as collective {at + 1}")
    return " and ".join(words)


def _finding(function: _Function, groups: list[tuple[_Behaviour, list[int]]]) -> Finding:
    (usual, _), *odd = groups
    ranks = sorted(rank for _, each in odd for rank in each)
    told = "; ".join(f"{name_ranks(each)} {_describe(behaviour, groups)}" for behaviour, each in (*odd[:3], groups[0]))
    summary = f"ranks diverge in {function.name}: {told}"
    common = {(each.kind, each.line, each.summary) for each in function.evidence.get(usual, ())}
    evidence = [each for each in function.evidence.get(odd[0][0], ()) if each.kind in _EXPLAINING]
    cause = next((each for each in evidence if (each.kind, each.line, each.summary) not in common), None)
    place = function.place
    if cause:
        summary += f". On {name_ranks(odd[0][1])}, {cause.summary}"
        place = Place(cause.file, cause.line, code=cause.code or "") if cause.file and cause.line else place
    context = Context(History())  # The processes are no longer in memory.
    has_equal_counts = len({behaviour.compiles for behaviour, _ in groups}) == 1
    split = Split(cause.kind, cause.fix or "", has_equal_counts) if cause else Split("", "", has_equal_counts)
    advice = context.advise("rank_divergence", split)
    finding = finding_for(context, advice, place, function.name, summary, cause="", compiles=(), count=len(ranks))
    if cause and cause.line:
        finding = dataclasses.replace(finding, column=cause.column, related=cause.related)
    return dataclasses.replace(finding, ranks=ranks, details=[advice.meaning])
