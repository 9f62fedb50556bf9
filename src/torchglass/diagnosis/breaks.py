"""One finding for each line that breaks a graph. PyTorch reports a break again for every frame that encloses it."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from torchglass.diagnosis import scene
from torchglass.diagnosis.break_advice import explain
from torchglass.diagnosis.findings import Finding, found
from torchglass.dump import events
from torchglass.dump.events import Place, Stack
from torchglass.dump.history import Compile, History
from torchglass.dump.places import is_standard, is_torch, nearest_of_user
from torchglass.dump.text import count

GIVING_UP = ("Unsupported", "SkipFrame", "StepUnsupported")
"""The errors with which Dynamo leaves a frame to Python."""


@dataclass(frozen=True)
class _Sighting:
    compile: Compile
    event: events.GraphBreak
    stack: Stack

    @property
    def line(self) -> Place | None:
        """The innermost that somebody could edit."""
        editable = (call for call in reversed(self.stack) if not is_standard(call.file))
        return next(editable, self.stack[-1] if self.stack else None)


def findings(history: History) -> Iterator[Finding]:
    by_line: dict[object, list[_Sighting]] = {}
    for compile in history.all_compiles:
        for event in compile.breaks:
            if not re.search(r"recompile.limit|cache_size_limit", event.summary, re.IGNORECASE):
                stack = event.stack or tuple(filter(None, [event.place]))
                sighting = _Sighting(compile, event, scene.whole_stack(compile, stack))
                line = sighting.line
                by_line.setdefault(line and (line.file, line.line), []).append(sighting)
    for sightings in by_line.values():
        yield _finding(history, sightings)


def _finding(history: History, sightings: list[_Sighting]) -> Finding:
    first, line = sightings[0], sightings[0].line
    user = nearest_of_user(first.stack)
    place = scene.quoted(history, user or line)
    entered = scene.call_of(history, first.compile)
    function = scene.name_at(line) if line and line != entered else scene.name_of(history, first.compile)
    explanations = [explain(each.event.reason) for each in sightings]
    explanation = next((each for each in explanations if each.is_specific), explanations[0])
    abandoned = [each.compile for each in sightings if _was_abandoned(each.compile)]

    summary = f"graph break in {function}: {explanation.cause}"
    if abandoned:
        names = ", ".join(dict.fromkeys(_piece(history, compile) for compile in abandoned))
        summary += f"{_obstacle(sightings)}, so {names} runs eagerly"
    details = []
    inside = first.stack[first.stack.index(user) + 1 :] if user else ()
    if inside:
        library = next((call for call in reversed(inside) if not is_torch(call.file)), inside[-1])
        library = line if line and line in inside else library
        summary += f" (in library code, at {_in_package(library)})"
        details += [f"{_in_package(library)}: {library.code}"] if library.code else []
    paths = _paths(sightings)
    way = first.stack[: first.stack.index(line) + 1] if line else ()
    start = next((n for n, call in enumerate(way) if entered and str(call) == str(entered)), 0)
    if " > " in (shown := scene.path(way[start:])):
        details.append(f"call path: {shown}" + (f", and {count(len(paths) - 1, 'other')}" if len(paths) > 1 else ""))
    fix = explanation.fix
    if line and place and line.file != place.file:
        fix += ". If you cannot change the library, look for an option of its that avoids this line"
    compiles = list({id(each.compile): each.compile for each in sightings}.values())
    return found(
        "graph_break",
        place,
        function,
        summary,
        fix,
        cause=f"{explanation.cause} {line.code if line else ''}",
        compiles=compiles,
        count=sum(paths.values()),
        seconds=sum(map(_wasted, compiles)),
        details=details,
        eagerly=bool(abandoned),
    )


def _in_package(place: Place) -> str:
    """With its folder, since a library has many files called `utils.py`."""
    return "/".join([*re.split(r"[/\\]", place.file)[-2:-1], str(place)])


def _was_abandoned(compile: Compile) -> bool:
    finished = compile.finished
    return finished is not None and not scene.made_code(compile) and finished.error in (None, *GIVING_UP)


def _piece(history: History, compile: Compile) -> str:
    resumed = compile.started and compile.started.resume is not None
    return f"{'the rest' if resumed else 'the whole'} of {scene.name_of(history, compile)}"


def _obstacle(sightings: list[_Sighting]) -> str:
    """Why Dynamo could not resume after the break, where it says."""
    said = " ".join(each.event.reason for each in sightings if _was_abandoned(each.compile))
    if re.search(r"graph break in (a for/while )?loop", said, re.IGNORECASE):
        return ". It is inside a loop"
    if "GenericContextWrappingVariable" in said:
        return ". It is inside a `with` block"
    return ". Dynamo cannot resume there, as inside `try`"


def _paths(sightings: list[_Sighting]) -> Counter[object]:
    """How often the break was compiled along each path of calls: once, and again at each recompile."""
    seen = Counter((_path(each), _frame(each.compile), each.event.summary) for each in sightings)
    paths: Counter[object] = Counter()
    for (path, *_), number in seen.items():
        paths[path] = max(paths[path], number)
    return paths


def _path(sighting: _Sighting) -> object:
    calls = [(call.file, call.line) for call in sighting.stack if not is_torch(call.file)]
    line = sighting.line
    end = max((n for n, call in enumerate(calls) if line and call == (line.file, line.line)), default=len(calls))
    # A resume function is called from the break before it, which is not part of the way here.
    names = [scene.name_at(call) for call in sighting.stack if not is_torch(call.file)]
    return tuple(call for n, call in enumerate(calls[: end + 1]) if names[n] not in names[n + 1 : n + 2] or n == end)


def _frame(compile: Compile) -> str:
    return compile.started.label.rpartition("/")[0] if compile.started else ""


def _wasted(compile: Compile) -> float:
    """Dynamo traces up to a break, and then starts over."""
    if _was_abandoned(compile):
        return scene.seconds([compile]) or 0
    return scene.metric(compile, "dynamo_time_before_restart_s")
