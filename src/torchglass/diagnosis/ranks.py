"""Where the ranks of a job did not compile alike. One that compiles alone keeps the others waiting in a collective."""

from __future__ import annotations

import dataclasses
import itertools
import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from torchglass.diagnosis import scene
from torchglass.diagnosis.findings import Divergence, Finding, compiles_of, found
from torchglass.dump import events, stages
from torchglass.dump.events import Place
from torchglass.dump.history import Compile, History
from torchglass.dump.text import count

_COLLECTIVE = re.compile(r"\b_?c10d(?:_functional)?(?:_autograd)?\.(?!wait_tensor)(\w+?)_?\b")
_EXPLAINING = ("recompile", "graph_break", "compile_error")


@dataclass(frozen=True)
class _Conduct:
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
    ranks: dict[_Conduct, list[int]] = field(default_factory=dict)
    evidence: dict[_Conduct, list[Finding]] = field(default_factory=dict)
    """The findings about it, on the first rank that did so."""


class Comparison:
    """Takes the ranks one by one, and keeps only what tells them apart."""

    def __init__(self) -> None:
        self.ranks: list[int] = []
        self._functions: dict[tuple[str, int, str], _Function] = {}

    def add(self, rank: int, history: History, findings: list[Finding], text_of: Callable[[str], str | None]) -> None:
        self.ranks.append(rank)
        compiles: dict[tuple[str, int, str], list[Compile]] = {}
        for compile in history.compiles.values():
            if function := scene.function_of(history, compile):
                place = function.place  # Another machine may keep the file in another folder.
                compiles.setdefault((os.path.basename(place.file), place.line, place.function), []).append(compile)
        about: dict[int, list[Finding]] = {}
        for finding in findings:
            for _, number in compiles_of(finding):
                about.setdefault(number, []).append(finding)
        for key, own in compiles.items():
            related = [each for c in own if c.started for each in about.get(c.started.compile or 0, ())]
            conduct = _Conduct(
                len(own),
                tuple(sorted({each._cause for each in related if each.kind == "recompile"})),
                tuple(sorted({each.line or 0 for each in related if each.kind == "graph_break"})),
                any(each.kind == "compile_error" for each in related),
                tuple(itertools.chain.from_iterable(_collectives(compile, text_of) for compile in own)),
            )
            home = scene.quoted(history, scene.home(history, own[0]))
            function_of_rank = _Function(home, scene.name_of(history, own[0]), scene.is_pytorchs(history, own[0]))
            entry = self._functions.setdefault(key, function_of_rank)
            entry.ranks.setdefault(conduct, []).append(rank)
            entry.evidence.setdefault(conduct, related)

    def divergences(self) -> list[Divergence]:
        return [
            Divergence(str(function.name), [(ranks, _describe(conduct, groups)) for conduct, ranks in groups])
            for function, groups in self._disagreements()
        ]

    def findings(self) -> Iterator[Finding]:
        """One for each way in which the ranks fall apart. Its cause is sought in the user's first function."""
        by_split: dict[object, list[tuple[_Function, list[tuple[_Conduct, list[int]]]]]] = {}
        for function, groups in self._disagreements():
            split = frozenset(tuple(ranks) for _, ranks in groups)
            by_split.setdefault(split, []).append((function, groups))
        for alike in by_split.values():
            first, *later = sorted(alike, key=lambda each: each[0].is_pytorchs)
            finding = _finding(*first)
            if later:
                names = ", ".join(str(function.name) for function, _ in later[:4]) + ", ..." * (len(later) > 4)
                finding = dataclasses.replace(finding, details=[*finding.details, f"they also differ in {names}"])
            yield finding

    def _disagreements(self) -> Iterator[tuple[_Function, list[tuple[_Conduct, list[int]]]]]:
        for function in self._functions.values():
            groups = dict(function.ranks)
            present = {rank for ranks in groups.values() for rank in ranks}
            if absent := [rank for rank in self.ranks if rank not in present]:
                groups[_Conduct()] = absent
            if len(groups) > 1:  # The usual conduct comes first. In a tie, that is the one with less going on.
                order = sorted(groups, key=lambda c: (-len(groups[c]), c.failed, c.compiles, len(c.breaks), groups[c]))
                yield function, [(conduct, groups[conduct]) for conduct in order]


def _collectives(compile: Compile, text_of: Callable[[str], str | None]) -> list[str]:
    """In the order that Inductor gave them or, with another backend, in the program's."""
    lines = [operation for each in compile.of(events.Collectives) for operation in each.operations]
    if not lines:  # A cache hit brings the wrapper back, but not the schedule.
        last = stages.KERNEL if any(each.stage == stages.KERNEL.name for each in compile.artifacts) else stages.CAPTURED
        texts = (text_of(each.file) or "" for each in compile.artifacts if each.stage == last.name)
        lines = [line.strip() for text in texts if "c10d" in text for line in text.split("\n")]
    calls = (_COLLECTIVE.search(line) for line in lines if not line.startswith(("#", "assert")))
    return [call[1] for call in calls if call]


def _describe(conduct: _Conduct, groups: list[tuple[_Conduct, list[int]]]) -> str:
    """In the respects in which the groups differ."""

    def varies(respect: str) -> bool:
        return len({getattr(other, respect) for other, _ in groups if other.compiles}) > 1

    if not conduct.compiles:
        return "never compiled it"
    words = ["failed to compile it"] if conduct.failed else []
    if not conduct.failed and (
        varies("compiles") or varies("failed") or not all(other.compiles for other, _ in groups)
    ):
        words.append(f"compiled {count(conduct.compiles, 'frame')}")
    if varies("causes") and not varies("compiles"):
        words.append(f"recompiled for {', '.join(conduct.causes) or 'no known reason'}")
    if varies("breaks"):
        lines = ", ".join(map(str, conduct.breaks))
        words.append(f"broke the graph at line {lines}" if lines else "had no graph break")
    if varies("collectives") and not varies("compiles"):
        sequences = [other.collectives for other, _ in groups if other.compiles]
        at = next(n for n, calls in enumerate(itertools.zip_longest(*sequences)) if len(set(calls)) > 1)
        words.append(f"had {''.join(conduct.collectives[at : at + 1]) or 'nothing'} as collective {at + 1}")
    return " and ".join(words)


def _finding(function: _Function, groups: list[tuple[_Conduct, list[int]]]) -> Finding:
    (usual, _), *odd = groups
    ranks = sorted(rank for _, each in odd for rank in each)
    told = "; ".join(f"{name_ranks(each)} {_describe(conduct, groups)}" for conduct, each in (*odd[:3], groups[0]))
    summary = f"ranks diverge in {function.name}: {told}"
    common = {(each.kind, each.line, each.summary) for each in function.evidence.get(usual, ())}
    evidence = [each for each in function.evidence.get(odd[0][0], ()) if each.kind in _EXPLAINING]
    cause = next((each for each in evidence if (each.kind, each.line, each.summary) not in common), None)
    place = function.place
    why = "a rank that compiles alone keeps the others waiting in their next collective, which can time out"
    if cause:
        summary += f". On {name_ranks(odd[0][1])}, {cause.summary}"
        place = Place(cause.file, cause.line, code=cause.code or "") if cause.file and cause.line else place
        fix = f"give every rank the same shapes and values, as with drop_last=True or padding. Or else {cause.fix}"
        fix = fix if cause.kind == "recompile" else f"have every rank take the same path here. Or else {cause.fix}"
    elif len({conduct.compiles for conduct, _ in groups}) == 1:
        fix = "have every rank call the same collectives in the same order: look for a branch on the rank or on data"
        why = "a collective that not every rank calls never returns"
    else:
        fix = "call it on every rank with the same shapes, unless the ranks are meant to differ, as pipeline stages do"
    finding = found("rank_divergence", place, function.name, summary, fix, cause="", compiles=(), count=len(ranks))
    return dataclasses.replace(finding, ranks=ranks, details=[why])


def name_ranks(ranks: Iterable[int]) -> str:
    """As in "ranks 0-3, 7"."""
    ordered = sorted(ranks)
    runs = [[rank for _, rank in run] for _, run in itertools.groupby(enumerate(ordered), lambda at: at[1] - at[0])]
    spans = [f"{run[0]}-{run[-1]}" if len(run) > 2 else ", ".join(map(str, run)) for run in runs]
    return f"rank{'s' * (len(ordered) != 1)} {', '.join(spans[:8])}{', ...' * (len(spans) > 8)}"
