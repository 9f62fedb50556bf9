"""A finding as lines of text, each in parts that a terminal may colour."""

from __future__ import annotations

from collections.abc import Iterator

from torchglass.diagnosis.findings import Finding, runs_eagerly
from torchglass.diagnosis.ranks import name_ranks
from torchglass.diagnosis.timing import duration
from torchglass.dump.events import Place
from torchglass.dump.text import one_line

Line = list[tuple[str, str]]
"""Each part with its role: place, summary, alarm, aside, code, detail, label or fix."""

_ALARMING = ("nonfinite", "mismatch", "compile_error", "rank_divergence")


def where(finding: Finding) -> str:
    return one_line(str(Place(finding.file, finding.line))) if finding.file and finding.line else "(no line known)"


def headline(finding: Finding) -> Line:
    asides = []
    if finding.kind == "graph_break" and (finding.count or 0) > 1:
        asides.append(f"{finding.count} times")
    if finding.seconds and finding.seconds >= 0.05 and finding.kind != "graph_break":
        asides.append(duration(finding.seconds))
    if finding.ranks and finding.kind != "rank_divergence":
        asides.append(name_ranks(finding.ranks))
    role = "alarm" if runs_eagerly(finding) or finding.kind in _ALARMING else "summary"
    aside = f"  ({', '.join(asides)})" if asides else ""
    return [(where(finding), "place"), (f"  {finding.summary}", role), (aside, "aside")]


def lines(finding: Finding) -> Iterator[tuple[int, Line]]:
    """Each with its indentation."""
    yield 0, headline(finding)
    if finding.code:
        yield 4, [(one_line(finding.code, 160), "code")]
    for detail in finding.details:
        yield 2, [(detail, "detail")]
    if finding.fix:
        yield 2, [("fix: ", "label"), (finding.fix, "fix")]


def plain(line: Line) -> str:
    return "".join(text for text, _ in line)


def as_text(finding: Finding) -> str:
    return "\n".join(" " * indent + plain(line) for indent, line in lines(finding))
