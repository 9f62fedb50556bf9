"""Packs the program's files as one process saw them. No path that a dump or a log names is ever opened."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from torchglass.dump import events, notebooks, stages
from torchglass.dump.events import Place
from torchglass.dump.history import Compile, History
from torchglass.dump.processes import Process
from torchglass.dump.source_files import source_on_disk
from torchglass.formats import fx
from torchglass.formats.files import is_library, is_torch
from torchglass.formats.resumes import is_resume
from torchglass.report.listings import was_dropped
from torchglass.report.page import Blobs
from torchglass.report.shading import Evidence, shades
from torchglass.report.variants import id_of, start_of


@dataclass
class _File:
    quotes: dict[int, str] = field(default_factory=dict)
    evidence: Evidence = field(default_factory=Evidence)
    variants: defaultdict[int, dict[str, None]] = field(default_factory=lambda: defaultdict(dict))
    """For a line, the variants that have nodes from it."""
    callees: defaultdict[int, dict[str, None]] = field(default_factory=lambda: defaultdict(dict))
    """For a line, the variants that were compiled during a call from it."""


def source_files(
    process: Process, history: History, states: Mapping[str, str], blobs: Blobs, folder: Path | None
) -> list[dict[str, Any]]:
    """Return the files, the user's first. One that the record lacks is taken from `folder`, or is only its quotes."""
    files: defaultdict[str, _File] = defaultdict(_File)
    for compile in history.all_compiles:
        state = states[id_of(compile)]
        for place in _quotes(compile):
            if place.code and not (is_torch(place.file) or notebooks.only_calls_a_magic(place.code)):
                files[place.file].quotes.setdefault(place.line, place.code)
        for place, is_kept in _traced(process, compile):
            file = files[place.file]
            if is_kept and state in ("compiled", "exported"):
                (file.evidence.exported if state == "exported" else file.evidence.traced).add(place.line)
            file.variants[place.line][id_of(compile)] = None
            if place.code:
                file.quotes[place.line] = place.code
        for cut in compile.breaks:
            for place in [place for place in cut.stack if not is_torch(place.file)][-1:] or filter(None, [cut.place]):
                files[place.file].evidence.breaks.add(place.line)
        if start := start_of(history, compile):
            evidence = files[start.file].evidence
            (evidence.failed if state == "failed" else evidence.abandoned).update(_left_from(start, compile, state))
    for compile in history.compiles.values():  # A line that ran eagerly may call a function that compiled.
        for call in _calls_to(compile) if states[id_of(compile)] == "compiled" else ():
            if call.file in files:
                evidence = files[call.file].evidence
                (evidence.traced if call.line in evidence.breaks else evidence.callers).add(call.line)
                files[call.file].callees[call.line][id_of(compile)] = None
    entries, shown = [], history.shown_sources
    for path in sorted({**files, **history.sources}, key=lambda path: (is_library(path), not files[path].variants)):
        file, text = files[path], history.sources.get(path)
        origin = "quotes" if text is None else "record"
        if text is None and folder and (text := _agreeing_text(folder, path, file.quotes)) is not None:
            origin = "folder"
        entries.append(
            {
                "path": path,
                "origin": origin,
                "library": is_library(path),
                "text": None if text is None else blobs.add(shown.get(path, text)),
                "quotes": file.quotes if text is None else {},
                "shades": shades(text if any(vars(file.evidence).values()) else None, file.evidence),
                "variants": {line: list(ids) for line, ids in file.variants.items()},
                "callees": {line: list(ids) for line, ids in file.callees.items()},
            }
        )
    return entries


def _calls_to(compile: Compile) -> list[Place]:
    """List the calls that led to a graph. A frame that has gone on to its resume function is not at a call."""
    if not (compile.started and compile.metric("graph_op_count")):
        return []
    resumes = [*(is_resume(call.function) for call in compile.callers[1:]), compile.started.resume is not None]
    return [call for call, has_resumed in zip(compile.callers, resumes, strict=False) if not has_resumed]


def _quotes(compile: Compile) -> Iterator[Place]:
    """Yield the lines that the record quotes, without those of a library that only called the program."""
    callers = {(call.file, call.line) for call in compile.callers}
    for stack in (
        compile.callers,
        *(each.stack for each in compile.breaks),
        *(each.stack for each in compile.of(events.Shape)),
    ):
        yield from (place for place in stack if not (is_library(place.file) and (place.file, place.line) in callers))


def _traced(process: Process, compile: Compile) -> Iterator[tuple[Place, bool]]:
    """Yield each line that left a node, and whether Dynamo kept that graph.

    They are from the captured graphs alone, since later stages may be another run's, replayed from a cache.
    """
    recorded = {origins.file: origins.places for origins in compile.of(events.Origins)}
    for artifact in compile.artifacts:
        if artifact.stage == stages.CAPTURED.name:
            places = [Place(*quoted) for quoted in fx.quoted_lines(process.text(artifact.file) or "")]
            is_kept = not was_dropped(artifact, compile)
            yield from ((place, is_kept) for place in (*places, *recorded.get(artifact.file, ())))


def _left_from(start: Place, compile: Compile, state: str) -> list[int]:
    """Return the line, if any, from which the rest of the function was left uncompiled."""
    if state in ("limit", "eager", "failed"):
        return [start.line]
    if compile.transformed and not compile.transformed.resumes:
        # Where it cannot resume, as in a loop, Dynamo leaves the rest of the function in the transformed code.
        last = max(compile.transformed.lines.values(), default=0)
        cuts = [place.line for cut in compile.breaks for place in cut.stack if place.file == start.file]
        return [line for line in cuts if start.line <= line < last][:1]
    return []


def _agreeing_text(folder: Path, path: str, quotes: Mapping[int, str]) -> str | None:
    """Read the Python file under `folder` that ends as `path` does, if it has every quoted line in its place."""
    parts, root = re.split(r"[/\\]", path), Path(os.path.realpath(folder))
    for start in range(len(parts)) if quotes else ():
        try:
            file = Path(os.path.realpath(root.joinpath(*parts[start:])))
            text = source_on_disk(str(file)) if file.is_relative_to(root) else ""
            lines = dict(enumerate(map(str.strip, text.split("\n")), 1))
            if text and all(lines.get(at) == code.strip() for at, code in quotes.items()):
                return text
        except (OSError, ValueError):
            continue
    return None
