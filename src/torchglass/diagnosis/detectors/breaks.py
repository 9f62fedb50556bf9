"""Finds each line that breaks a graph, once. PyTorch reports a break again for every frame that encloses it."""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from torchglass.diagnosis.findings import Finding, finding_for
from torchglass.dump import events
from torchglass.dump.events import Place, Stack
from torchglass.dump.history import Compile
from torchglass.dump.text import count
from torchglass.formats.breaks import BreakType, backend_failure, parse_break_reason
from torchglass.formats.files import is_library, is_torch
from torchglass.formats.resumes import original_name
from torchglass.formats.stacks import nearest_of_user
from torchglass.rules import libraries
from torchglass.rules.context import Context, place_of
from torchglass.rules.graph_break import GIVING_UP, RULES, Break, bookkeeping_call, editable_line
from torchglass.rules.graph_break.reach import advice_for


@dataclass(frozen=True)
class _Report:
    compile: Compile
    event: events.GraphBreak
    stack: Stack

    @property
    def line(self) -> Place | None:
        return editable_line(self.stack)


def findings(context: Context) -> Iterator[Finding]:
    by_line: dict[object, list[_Report]] = {}
    for compile in context.history.all_compiles:
        for report in _reports(context, compile):
            line = report.line
            by_line.setdefault(line and (line.file, line.line), []).append(report)
    by_line = _by_helper(context, by_line)
    # Some releases report a break only for the first frame that meets it, and not for the one that is given up.
    silent: dict[object, list[Compile]] = {}
    for compile in context.history.compiles.values():
        if _was_abandoned(compile) and not compile.breaks and (function := context.history.function_of(compile)):
            silent.setdefault((function.place.file, function.place.function.rpartition(".")[2]), []).append(compile)
    for reports in by_line.values():
        line = reports[0].line
        suspects = silent.get(line and (line.file, original_name(line.function)), [])
        yield _finding(context, reports, [each for each in suspects if line and _stopped_at(context, each, line)])


def _by_helper(context: Context, by_line: dict[object, list[_Report]]) -> dict[object, list[_Report]]:
    """Join the lines of a helper that only keeps books, since one change removes all their breaks."""
    joined: dict[object, list[_Report]] = {}
    for line, reports in by_line.items():
        helper = bookkeeping_call.helper_of(reports[0].stack, context)
        joined.setdefault(helper.function if helper else line, []).extend(reports)
    return joined


def _reports(context: Context, compile: Compile) -> Iterator[_Report]:
    for event in compile.breaks:
        if backend_failure(event.reason):
            is_of_a_shape = parse_break_reason(event.reason).type is BreakType.DATA_DEPENDENT_SHAPE
            line = _masked_write(context, compile) if is_of_a_shape else None
            yield _Report(compile, event, compile.whole_stack(tuple(filter(None, [line or context.home(compile)]))))
            return  # Dynamo tries again with less of the graph, and reports the same.
        if not re.search(r"recompile.limit|cache_size_limit", event.summary, re.IGNORECASE):
            yield _Report(compile, event, context.stack_of(compile, event))


def _masked_write(context: Context, compile: Compile) -> Place | None:
    """Find the first write of a tensor through a mask. Its derivative selects by the mask, which Dynamo never sees."""
    for graph in context.captured(compile):
        for node in (each for each in graph.nodes.values() if re.search(r"setitem|index_put", each.target)):
            is_mask = [graph.nodes[name].type[0] == "b8" for name in graph.inputs(node) if graph.nodes[name].type[1]]
            if True in is_mask and is_mask.count(False) > 1:
                return place_of(node)
    return None


def _stopped_at(context: Context, compile: Compile, line: Place) -> bool:
    if place := compile.finished and compile.finished.place:
        return place.line == line.line
    return not compile.hit_limit and bool(context.site(line).obstacle_to_resuming)


def _finding(context: Context, reports: list[_Report], given_up: list[Compile]) -> Finding:
    first, line = reports[0], reports[0].line
    user = nearest_of_user(first.stack)
    place = user or line
    entered = context.call_of(first.compile)
    function = original_name(line.function) if line and line != entered else context.history.name_of(first.compile)
    kinds = {each.event.summary: each for each in reversed(reports)}
    breaks = (
        Break.of(context, parse_break_reason(each.event.reason), each.stack, each.compile, each.event.place)
        for each in reversed(kinds.values())
    )
    advices = [advice_for(context, each) for each in breaks]
    advice = next((each for each in advices if each.rule != RULES[-1]), advices[0])
    abandoned = [each.compile for each in reports if _was_abandoned(each.compile)] + given_up
    abandoned = [each for each in abandoned if not _is_only_the_wrapper(context, each)]

    summary = f"graph break in {function}: {advice.meaning}"
    if abandoned and not advice.is_normal:
        names = ", ".join(dict.fromkeys(_piece(context, compile) for compile in abandoned))
        summary += f". {_obstacle(context, reports)}, so {names} runs eagerly"
    details, related = [], []
    is_known = libraries.option_for(map(libraries.name_of, first.stack), libraries.IN_FUNCTIONS) is not None
    inside = first.stack[first.stack.index(user) + 1 :] if user else ()
    if inside and not (
        advice.is_normal or (is_torch(inside[0].file) and not (line and is_library(line.file)) and not is_known)
    ):
        library = next((call for call in reversed(inside) if not is_torch(call.file)), inside[-1])
        library = line if line and line in inside else library
        summary += f" (in library code, at {_in_package(library)})"
        related.append((library, "breaks the graph, in library code"))
        details += [f"{_in_package(library)}: {library.code}"] if library.code else []
    paths = _paths(reports)
    way = first.stack[: first.stack.index(line) + 1] if line else ()
    start = next((n for n, call in enumerate(way) if entered and str(call) == str(entered)), 0)
    if len(calls := _without_library_calls(way[start:])) > 1:
        others = f", and {count(len(paths) - 1, 'other')}" if len(paths) > 1 else ""
        details.append(f"call path: {_as_path(calls)}{others}")
        related += [(call, f"leads to {original_name(inner.function)}") for call, inner in itertools.pairwise(calls)]
    compiles = list({id(each.compile): each.compile for each in reports}.values())
    return finding_for(
        context,
        advice,
        place,
        function,
        summary,
        cause=f"{advice.meaning} {line.code if line else ''}",
        compiles=compiles,
        count=sum(paths.values()),
        seconds=sum(map(_wasted, compiles)),
        details=details,
        related=related,
        eagerly=bool(abandoned) and not advice.is_normal,
    )


def _without_library_calls(stack: Stack) -> list[Place]:
    """Drop PyTorch's calls, and cut each run of a library's own calls down to its last."""
    calls = [call for call, _ in itertools.groupby(stack) if not is_torch(call.file)]
    pairs = itertools.zip_longest(calls, calls[1:])
    return [call for call, inner in pairs if not (inner and is_library(call.file) and is_library(inner.file))]


def _as_path(calls: list[Place]) -> str:
    shown = []
    for outer, call in zip([None, *calls], calls, strict=False):
        if outer and outer.file == call.file:
            shown.append(f"{original_name(call.function)}:{call.line}")
        else:
            shown.append(str(call) if call.function in ("", "<module>") else f"{original_name(call.function)} ({call})")
    return " > ".join(shown if len(shown) <= 7 else [*shown[:2], "...", *shown[-4:]])


def _in_package(place: Place) -> str:
    """Name a place with its folder, since a library has many files called `utils.py`."""
    return "/".join([*re.split(r"[/\\]", place.file)[-2:-1], str(place)])


def _was_abandoned(compile: Compile) -> bool:
    finished = compile.finished
    return finished is not None and not compile.made_code and finished.error in (None, *GIVING_UP)


def _is_only_the_wrapper(context: Context, compile: Compile) -> bool:
    """Whether the frame is a decorator's, and Dynamo went on to take up the function inside as a frame of its own."""
    function = context.history.function_of(compile)
    if function is None or function.wrapper is None:
        return False
    return any(each.place == function.place and each.wrapper is None for each in context.history.functions.values())


def _piece(context: Context, compile: Compile) -> str:
    resumed = compile.started and compile.started.resume is not None
    return f"{'the rest' if resumed else 'the whole'} of {context.history.name_of(compile)}"


def _obstacle(context: Context, reports: list[_Report]) -> str:
    """Say why Dynamo could not resume after the break."""
    said = " ".join(each.event.reason for each in reports if _was_abandoned(each.compile))
    if backend_failure(said):
        return "The backend gave up on the graph"
    if re.search(r"graph break in (a for/while )?loop", said, re.IGNORECASE):
        return "It is inside a loop"
    if "GenericContextWrappingVariable" in said:
        return "It is inside a `with` block"
    around = context.site(reports[0].line).obstacle_to_resuming
    return f"It is inside {around}" if around else "Dynamo cannot resume from there"


def _paths(reports: list[_Report]) -> Counter[object]:
    """Count how often the break was compiled along each path of calls: once, and again at each recompile."""
    seen = Counter((_path(each), each.compile.id.frame, each.event.summary) for each in reports)
    paths: Counter[object] = Counter()
    for (path, *_), number in seen.items():
        paths[path] = max(paths[path], number)
    return paths


def _path(report: _Report) -> object:
    calls = [(call.file, call.line) for call in report.stack if not is_torch(call.file)]
    line = report.line
    end = max((n for n, call in enumerate(calls) if line and call == (line.file, line.line)), default=len(calls))
    # A resume function is called from the break before it, which is not part of the way here.
    names = [original_name(call.function) for call in report.stack if not is_torch(call.file)]
    return tuple(call for n, call in enumerate(calls[: end + 1]) if names[n] not in names[n + 1 : n + 2] or n == end)


def _wasted(compile: Compile) -> float:
    """Return the seconds of tracing that were thrown away. Dynamo traces up to a break, and then starts over."""
    if _was_abandoned(compile):
        return compile.seconds or 0
    return compile.metric("dynamo_time_before_restart_s")
