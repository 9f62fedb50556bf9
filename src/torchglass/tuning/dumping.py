"""Writes the result of a search as a dump, for `torchglass report`."""

from __future__ import annotations

import ast
import contextlib
import dataclasses
import os
import time
from pathlib import Path

from torchglass.analysis import NotApplicable, syntax
from torchglass.dump import events
from torchglass.dump.folders import this_machine
from torchglass.dump.journal import Journal
from torchglass.dump.measurements import Tuned
from torchglass.dump.reader import Record, recorded_folders
from torchglass.fixing.files import text_of
from torchglass.formats.files import is_library
from torchglass.formats.stacks import Place
from torchglass.messages import say
from torchglass.recording.runs import run_id
from torchglass.tuning import summary, wording
from torchglass.tuning.protocol import Region, Survey
from torchglass.tuning.search import Search


def folder_in(dump: Path) -> Path:
    """Return the dump itself, or a folder inside it if it holds a recording, which may have taken days to make."""
    folders = recorded_folders(dump) if dump.is_dir() else []
    return dump if all(any(isinstance(event, Tuned) for event in Record(each)) for each in folders) else dump / "tune"


def write(root: Path, program: str, search: Search, patch: str, is_applied: bool) -> None:
    """Put the result in place of an earlier one under `root`. Raises `DumpError` and `OSError`."""
    survey, costliest = search.survey, _costliest(search.survey)
    place = costliest.place if costliest else None
    start = events.Start(run_id(), os.getpid(), time.time(), program=program, machine=this_machine())
    journal = Journal.begin(root, start, say, afresh=True)
    try:
        if place and not is_library(place.file):
            with contextlib.suppress(NotApplicable):
                text = text_of(search.files.original(os.path.realpath(place.file)))
                journal.add(events.SourceText(place.file, text))
                place = _below_decorators(place, text)
        verdict = summary.verdict(search)
        journal.add(
            Tuned(
                verdict,
                tuple(line for line in (*summary.lines(search), *wording.of_the_step(survey)) if line != verdict),
                tuple(map(tuple, wording.cells(search.rows, search.winner, search.goal.steps))),
                patch,
                is_applied,
                search.winner is not None,
                costliest.name if costliest else "",
                wording.share_of(costliest, survey) if costliest else 0,
                place,
            )
        )
    finally:
        journal.close()


def _below_decorators(place: Place, text: str) -> Place:
    """Move to the `def`. Python counts a function's first decorator as its first line."""
    tree = syntax.parse(text)
    for node in ast.walk(tree) if tree else ():
        if isinstance(node, ast.FunctionDef) and any(each.lineno == place.line for each in node.decorator_list):
            return dataclasses.replace(place, line=node.lineno)
    return place


def _costliest(survey: Survey) -> Region | None:
    """Return the innermost region that takes most of a step or, where none does, the one that takes longest."""
    regions = list(survey.regions.values())
    if large := [each for each in regions if wording.share_of(each, survey) > 0.5]:
        return max(large, key=lambda each: (len(each.inside), -each.seconds))
    return max(regions, key=lambda each: each.seconds, default=None)
