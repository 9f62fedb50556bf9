"""Corrects the lines that PyTorch gives for code after a graph break.

Where a resume function begins inside a statement of several lines, Dynamo writes its line table from the wrong start,
and all its later lines are off by the same number. Everything that PyTorch says about that code has them.
"""

from __future__ import annotations

import dataclasses
import linecache
import re
from collections import Counter
from types import CodeType

from torchglass.formats.fx import FILE_COMMENT
from torchglass.formats.stacks import ENTRY, Place, Stack, absolute

_shifts: dict[tuple[str, str], tuple[int, int]] = {}
"""For the file and the name of a resume function, its first line and how far off the later ones are."""


def learn(resume: CodeType, root: CodeType) -> None:
    """Compare a resume function with the code that it is the rest of. Their instructions have the same columns."""
    if resume is root or not hasattr(root, "co_positions"):
        return
    ours, theirs = _lines_by_columns(resume), _lines_by_columns(root)
    votes = Counter(line - theirs[key] for key, line in ours.items() if key in theirs)
    key = absolute(resume.co_filename), resume.co_name
    _shifts.pop(key, None)
    for shift, _ in votes.most_common(1):
        if shift:
            _shifts[key] = resume.co_firstlineno, shift


def true_line(file: str, function: str, line: int) -> int:
    first, shift = _shifts.get((absolute(file), function), (0, 0)) if _shifts else (0, 0)
    return line if line <= first else max(first, line - shift)


def true_place(place: Place, code_name: str | None = None) -> Place:
    if (line := true_line(place.file, code_name or place.function, place.line)) == place.line:
        return place
    return dataclasses.replace(place, line=line, code=linecache.getline(place.file, line).strip())


def true_stack(stack: Stack) -> Stack:
    return tuple(map(true_place, stack)) if _shifts else stack


def in_text(text: str) -> str:
    """Correct the `# File:` comments of a graph, and the entries of a traceback."""

    def comment(found: re.Match[str]) -> str:
        at = true_place(Place(found[1], int(found[2]), found[3] or "", found[4]))
        return found[0] if at.line == int(found[2]) else f" File: {at.file}:{at.line} in {at.function}, code: {at.code}"

    def entry(found: re.Match[str]) -> str:
        at = true_place(Place(found[1], int(found[2]), found[3]))
        return (
            found[0]
            if at.line == int(found[2])
            else f'  File "{at.file}", line {at.line}, in {at.function}\n    {at.code}'
        )

    return ENTRY.sub(entry, FILE_COMMENT.sub(comment, text)) if _shifts else text


def _lines_by_columns(code: CodeType) -> dict[object, int]:
    """Map each span that only one line has to that line."""
    lines: dict[object, set[int]] = {}
    for line, last, column, end in code.co_positions():
        if line and last and end:
            lines.setdefault((last - line, column, end), set()).add(line)
    return {key: min(each) for key, each in lines.items() if len(each) == 1}
