"""Finds the compiles and exports that failed, and the exception from the compiler that ended the program."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

from torchglass.diagnosis.findings import Finding, finding_for
from torchglass.diagnosis.timing import total_seconds
from torchglass.dump import events, trace
from torchglass.dump.events import CompileFinished
from torchglass.dump.history import EXPORT, Compile, History
from torchglass.dump.text import one_line
from torchglass.formats.errors import ErrorText, Fault, parse_error
from torchglass.formats.files import is_torch
from torchglass.formats.stacks import nearest_of_user
from torchglass.rules.compile_error import CompileError
from torchglass.rules.context import Context
from torchglass.rules.graph_break import GIVING_UP

_MODULES_THAT_RAISE = (
    "/_dynamo/",
    "/_inductor/",
    "/export/",
    "/_export/",
    "/fx/experimental/",
    "/_functorch/_aot_autograd/",
)


def failures(history: History) -> Iterator[tuple[Compile, CompileFinished]]:
    """Yield the compiles that ended in an error which neither a graph break nor the recompile limit explains."""
    broken = {(cut.place.file, cut.place.line) for each in history.all_compiles for cut in each.breaks if cut.place}
    for compile in history.all_compiles:
        for finished in filter(None, (compile.finished, compile.backward_finished)):
            at_a_break = compile.breaks or (finished.place and (finished.place.file, finished.place.line) in broken)
            has_ended_it = history.raised and history.raised.type == finished.error and compile is _last(history)
            if (
                finished.error
                and (has_ended_it or not (finished.error in GIVING_UP and at_a_break))
                and not compile.hit_limit
            ):
                yield compile, finished


def assumptions(history: History) -> Iterator[tuple[str, str, events.Stack]]:
    """Yield each condition that `draft_export` could not decide, with a sentence on what it assumed, and the calls."""
    for shape in history.other.of(events.Shape):
        if shape.what == trace.ASSUMED:
            condition, outcome = str(shape.details.get("expr")), shape.details.get("result")
            yield condition, f"draft_export took {condition} to be {outcome}, as it is for the example", shape.stack


def _last(history: History) -> Compile:
    return next(reversed(history.compiles.values()), history.other)


def findings(context: Context) -> Iterator[Finding]:
    by_cause: dict[object, list[CompileError]] = {}
    for error in _errors(context):
        function = error.compile.started and error.compile.started.function
        by_cause.setdefault((function, error.stack[-1:], error.text.brief), []).append(error)
    # The last is the one that ended the program, if any did.
    for alike in reversed(by_cause.values()) if context.history.raised else by_cause.values():
        yield _finding(context, alike)


def _errors(context: Context) -> Iterator[CompileError]:
    history, raised = context.history, context.history.raised
    is_explained = raised is None or _last(history).hit_limit
    for compile, finished in failures(history):
        kind, message = finished.error or "", finished.reason or ""
        if raised and (raised.type == kind or message[:80] in raised.message):
            is_explained = True
            message = raised.message if message[:80] in raised.message else message
        text = parse_error(kind, message)
        traced = [each.stack for each in compile.of(events.FailedAt)]
        stack = text.stack or next(iter(traced), ()) or tuple(filter(None, [finished.place]))
        yield CompileError(kind, message, text, stack, compile, finished.backward, compile.backend == EXPORT)
    for condition, brief, stack in assumptions(history):
        text = ErrorText(Fault.DATA_DEPENDENT, condition, brief, ())
        yield CompileError("", brief, text, stack, history.other, is_export=True)
    if raised and not is_explained:
        text, files = parse_error(raised.type, raised.message), [call.file.replace("\\", "/") for call in raised.stack]
        is_export = any("/torch/export/" in file for file in files)
        is_the_compilers = is_torch(files[-1]) and any(module in files[-1] for module in _MODULES_THAT_RAISE)
        # An exception of the program's own passes through compiled code as it would through any.
        if is_export or is_the_compilers or text.fault is not Fault.OTHER:
            is_backward = any(call.function == "backward" for call in raised.stack)
            yield CompileError(raised.type, raised.message, text, raised.stack, history.other, is_backward, is_export)


def _finding(context: Context, alike: list[CompileError]) -> Finding:
    error, compiles = alike[0], [each.compile for each in alike]
    advice = context.advise("compile_error", error)
    name = context.history.name_of(error.compile)
    place = nearest_of_user(error.compile.whole_stack(error.stack)) if error.stack else context.home(error.compile)
    innermost = next((call for call in reversed(error.stack) if not is_torch(call.file)), None)
    if error.is_export:
        what = "torch.export failed" if error.type else "the export holds only for some inputs"
    elif name:
        what = f"{'the backward of ' if error.is_backward else ''}{name} failed to compile"
    else:
        what = f"{'the compiled backward' if error.is_backward else 'the compiler'} raised"
    finding = finding_for(
        context,
        advice,
        place or next(iter(error.stack[-1:]), None),
        name,
        f"{what}: {advice.meaning or one_line(error.text.brief, 300)}",
        cause=error.type,
        compiles=compiles,
        count=len(compiles),
        seconds=total_seconds(compiles),
        details=[] if error.type else [error.message],
        related=[(innermost, "was being traced")],
    )
    title = ("Export failed" if error.type else "Export assumption") if error.is_export else ""
    return dataclasses.replace(finding, _title=title, _traceback=_traceback(error, context.history))


def _traceback(error: CompileError, history: History) -> str:
    """Return the traceback that PyTorch printed or, failing that, one made of the calls that the record has."""
    if not error.type:
        return ""
    if printed := error.compile.of(events.Traceback):
        return printed[-1].text
    raised = history.raised
    stack = raised.stack if raised and raised.type == error.type else error.compile.whole_stack(error.stack)
    calls = (f'  File "{at.file}", line {at.line}, in {at.function}\n    {at.code}'.rstrip() for at in stack)
    return "\n".join(["Traceback (most recent call last):", *calls, f"{error.type}: {error.message}"])
