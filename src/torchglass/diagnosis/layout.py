"""Lays out a finding as lines of text, each in parts that a terminal may colour."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator

from torchglass.diagnosis.findings import Finding, is_alarming, is_normal
from torchglass.dump.events import Place
from torchglass.dump.text import count, duration, one_line, short_duration

Line = list[tuple[str, str]]
"""Each part with its role: place, summary, alarm, aside, code, detail, label or fix."""


def where(finding: Finding) -> str:
    return one_line(str(Place(finding.file, finding.line))) if finding.file and finding.line else "(no line known)"


def name_ranks(ranks: Iterable[int]) -> str:
    """Name ranks briefly, as in "ranks 0-3, 7"."""
    ordered = sorted(ranks)
    runs = [[rank for _, rank in run] for _, run in itertools.groupby(enumerate(ordered), lambda at: at[1] - at[0])]
    spans = [f"{run[0]}-{run[-1]}" if len(run) > 2 else ", ".join(map(str, run)) for run in runs]
    return f"{'rank' if len(ordered) == 1 else 'ranks'} {', '.join(spans[:8])}{', ...' if len(spans) > 8 else ''}"


def headline(finding: Finding) -> Line:
    asides = []
    if finding.kind == "graph_break" and (finding.count or 0) > 1:
        asides.append(f"traced {finding.count} times")
    if finding.calls is not None and finding.kind != "slower_than_eager":
        asides.append(
            count(finding.calls, "call")
            + (f", {short_duration(finding.run_seconds)} at run time" if finding.run_seconds else "")
        )
    if finding.seconds and finding.seconds >= 0.05 and finding.kind != "graph_break":
        asides.append(duration(finding.seconds))
    if finding.ranks and finding.kind != "rank_divergence":
        asides.append(name_ranks(finding.ranks))
    role = "alarm" if is_alarming(finding) else "summary"
    aside = f"  ({', '.join(asides)})" if asides else ""
    summary = (f"  normal: {finding.summary}", "detail") if is_normal(finding) else (f"  {finding.summary}", role)
    return [(where(finding), "place"), summary, (f"{aside}  [{finding.rule}]", "aside")]


def lines(finding: Finding) -> Iterator[tuple[int, Line]]:
    """Yield each line with its indentation."""
    yield 0, headline(finding)
    if finding.code:
        yield 4, [(one_line(finding.code, 160), "code")]
    for detail in finding.details:
        yield 2, [(detail, "detail")]
    if finding.fix:
        yield 2, [("fix: ", "label"), (finding.fix, "fix")]
    for line in (finding.new_code or "").splitlines():
        yield 6, [(line, "code")]


def plain(line: Line) -> str:
    return "".join(text for text, _ in line)


def as_text(finding: Finding) -> str:
    return "\n".join(" " * indent + plain(line) for indent, line in lines(finding))
