"""Packs the findings for the page, each with its edit as a diff."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from torchglass.diagnosis import findings
from torchglass.diagnosis.findings import Finding
from torchglass.diagnosis.layout import name_ranks
from torchglass.formats.files import is_library
from torchglass.report import edit_diffs

_MOST_LINKS = 64
_MOST_DIFFS = 40
"""Each diff costs a parse of its file."""


def packed(found: list[Finding], sources: Mapping[str, str]) -> list[dict[str, Any]]:
    """Return the page's entries. `sources` has the recorded files, and no diff quotes any other."""
    return [
        {
            **findings.as_json(finding),
            "title": findings.title_of(finding),
            "group": _group(finding),
            "whose": name_ranks(finding.ranks) if finding.ranks else None,
            "harmless": findings.is_harmless(finding),
            "alarming": findings.is_alarming(finding),
            "traceback": findings.traceback_of(finding),
            "edit": _edit(finding, sources) if number < _MOST_DIFFS else None,
            "variants": [(process, str(compile)) for process, compile in findings.compiles_of(finding)[:_MOST_LINKS]],
        }
        for number, finding in enumerate(found)
    ]


def _group(finding: Finding) -> str:
    """Return the heading that a finding stands under. It says what decided the finding's place in the order."""
    if findings.title_of(finding):
        return "Findings about the export"
    if finding.kind in findings.SEVERE:
        return "Wrong results and failures"
    if findings.runs_eagerly(finding):
        return "No longer compiled"
    if findings.is_harmless(finding):
        return "Normal for such a run"
    return "Findings, by their cost at run time" if finding.run_seconds else "Findings, by their compile time"


def _edit(finding: Finding, sources: Mapping[str, str]) -> dict[str, Any] | None:
    edit = next(iter(findings.edits_of(finding).found), None)
    if edit is None or edit.file not in sources or findings.is_harmless(finding):
        return None
    rows = edit_diffs.rows_of(edit, sources[edit.file])
    about = {"file": edit.file, "what": edit.what, "caveat": edit.caveat, "is_in_a_library": is_library(edit.file)}
    is_the_advice = (finding.fix or "").startswith(edit.what)  # Otherwise the card must give the caveat by itself.
    return {**about, "rows": rows, "is_the_advice": is_the_advice} if rows else None
