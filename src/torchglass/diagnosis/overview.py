"""Puts the findings at the top of index.md, once a run has ended.

A rerun gives the same page, so no time is shown there, and none decides the order.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from pathlib import Path

from torchglass.diagnosis import layout
from torchglass.diagnosis.findings import Finding, is_harmless, urgency
from torchglass.diagnosis.run import Diagnosis
from torchglass.dump.journal import Journal
from torchglass.dump.text import count

_SHOWN = 8


def open_index_with(diagnosis: Diagnosis, folder: Path, warn: Callable[[str], None]) -> None:
    problems = sorted((each for each in diagnosis.findings if not is_harmless(each)), key=_order)
    if problems and (journal := Journal.reopen(folder, warn)):
        shown = f", of which the first {_SHOWN} are listed here" if len(problems) > _SHOWN else ""
        journal.findings = [f"{count(len(problems), 'finding')}{shown}.", *map(_headline, problems[:_SHOWN])]
        journal.close(has_ended=False)


def _order(finding: Finding) -> tuple[int, int, str, int, str]:
    return urgency(finding), -(finding.count or 0), finding.file or "", finding.line or 0, finding.summary


def _headline(finding: Finding) -> str:
    return layout.plain(layout.headline(dataclasses.replace(finding, seconds=None, run_seconds=None)))
