"""Finds what measurements show: a function that is slower than eager or differs from it, and a finding's cost."""

from __future__ import annotations

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Iterator

from torchglass.diagnosis import layout, run_time_text
from torchglass.diagnosis.findings import Finding, compiles_of, finding_for, is_harmless, runs_eagerly
from torchglass.dump.history import Compile
from torchglass.dump.measurements import Measured, ResultsDiffer, VariantCalls
from torchglass.dump.run_time import Function, functions_in
from torchglass.dump.text import count, short_duration
from torchglass.formats.files import is_library
from torchglass.formats.stacks import Place
from torchglass.rules.context import Context
from torchglass.rules.slower_than_eager import Slower

_FEWEST_CALLS = 5
"""A function that the program calls less often loses too little to be a finding."""


def findings(context: Context) -> Iterator[Finding]:
    for function in functions_in(context.history):
        is_rare = 0 < function.measured.calls < _FEWEST_CALLS
        if function.is_slower and not is_rare and function.seconds and function.eager_seconds:
            compiles = _compiles_through(context, function.place)
            advice = context.advise("slower_than_eager", Slower(function, compiles))
            times = f"{short_duration(function.seconds)} a call, against {short_duration(function.eager_seconds)}"
            name, ratio = function.place.function, function.seconds / function.eager_seconds
            summary = f"{name} is {ratio:.1f} times slower than eager ({times}): {advice.meaning}"
            finding = finding_for(
                context, advice, _home(context, function.place), name, summary, cause="", compiles=compiles
            )
            lost = (function.seconds - function.eager_seconds) * (function.measured.calls or 1)
            calls = function.measured.calls or None
            yield dataclasses.replace(finding, calls=calls, run_seconds=round(lost, 6), _measured_in=function.place)
    for event in context.history.of(ResultsDiffer):
        advice, name = context.advise("mismatch", event), event.function.function
        summary = f"in call {event.call} of {name}, {run_time_text.difference(event)}"
        summary += f". The likely cause is {advice.meaning}" if advice.meaning else ""
        finding = finding_for(context, advice, _home(context, event.function), name, summary, cause="run", compiles=())
        yield dataclasses.replace(finding, _measured_in=event.function)


def with_costs(context: Context, findings: list[Finding]) -> list[Finding]:
    """Add to each break and recompile how often its code ran, and the time outside graphs that goes back to it."""
    functions = {function.place: function for function in functions_in(context.history)}
    if not functions:
        return findings
    owners = [_owner(context, finding) for finding in findings]
    calls = [
        _calls(context, finding, functions.get(owner) if owner else None)
        for finding, owner in zip(findings, owners, strict=True)
    ]
    breaks: Counter[Place | None] = Counter()
    for finding, owner, number in zip(findings, owners, calls, strict=True):
        breaks[owner] += (number or 0) if finding.kind == "graph_break" else 0
    costed = []
    for finding, owner, number in zip(findings, owners, calls, strict=True):
        if owner in functions and number is not None:
            function = functions[owner]
            total, parts = (function.own_seconds or 0) * function.measured.calls, function.parts
            share = parts.get("eager calls", 0) if runs_eagerly(finding) else 0
            if finding.kind == "graph_break":
                share += parts.get("Python between graphs", 0) * number / (breaks[owner] or 1)
            finding = dataclasses.replace(
                finding, calls=number, run_seconds=round(total * share, 6), _measured_in=owner
            )
        costed.append(finding)
    return costed


def homes(context: Context) -> dict[Place, Place]:
    """Return the user's line that stands for each measured function. That of a library's function is a call of it."""
    return {each.function: _home(context, each.function) or each.function for each in context.history.of(Measured)}


def next_steps(context: Context, findings: list[Finding]) -> dict[Place, str]:
    """Say for each measured function what to do about its verdict."""
    functions = functions_in(context.history)
    owned = defaultdict(list)
    for finding in findings if functions else ():
        owned[_owner(context, finding)].append(finding)
    by_kind = {(each.kind, each.function): each for each in reversed(findings)}
    return {
        each.place: _next_step(
            context,
            each,
            owned[each.place],
            *(by_kind.get((kind, each.place.function)) for kind in ("slower_than_eager", "mismatch")),
        )
        for each in functions
    }


def _next_step(
    context: Context, function: Function, findings: list[Finding], slower: Finding | None, mismatch: Finding | None
) -> str:
    if function.differences:
        return mismatch.fix if mismatch and mismatch.fix else "see `torchglass why`"
    if given_up := next(filter(runs_eagerly, findings), None):
        return f"{layout.where(given_up)}: {given_up.summary}. Fix that first: {given_up.fix or 'see `torchglass why`'}"
    if not function.trials:
        return "`torchglass profile`, without --no-eager, compares it with eager"
    if slower and slower.fix:
        return slower.fix
    if problems := [each for each in findings if not is_harmless(each)]:
        if not function.measured.calls:  # A live callable has no dump and no script.
            return f"{layout.where(problems[0])}: {problems[0].summary}. To fix that: {problems[0].fix}"
        return f"`torchglass why` explains its {count(len(problems), 'finding')}, and `torchglass fix` tries a patch"
    backends = {each.backend for each in _compiles_through(context, function.place)}
    if backends and backends <= {"eager", "aot_eager"}:
        return "this backend is for debugging, and fuses nothing: compile with the default one"
    if function.speedup is None:
        return "to compare its speed, compile the part of it that can be repeated"
    if not function.is_faster:
        return "leave it uncompiled, or compile a larger function that contains it"
    if (function.calls_to_pay_off or 0) > function.measured.calls > 0:
        return "this run was too short for compiling to pay off. Keep it compiled for longer runs, or with warm caches"
    return "keep it compiled"


def _compiles(context: Context, finding: Finding) -> list[Compile]:
    known = context.history.compiles
    is_about_calls = finding.kind in ("graph_break", "recompile")
    return [known[number] for _, number in compiles_of(finding) if number in known and is_about_calls]


def _owner(context: Context, finding: Finding) -> Place | None:
    return next(filter(None, (_wrapped_function(context, compile) for compile in _compiles(context, finding))), None)


def _calls(context: Context, finding: Finding, owner: Function | None) -> int | None:
    """Count the runs of the busiest frame that has the finding, over its variants."""
    by_frame: Counter[str] = Counter()
    for compile in _compiles(context, finding):
        by_frame[compile.id.frame] += sum(event.calls for event in compile.of(VariantCalls))
    if owner is None:
        return None
    if finding.kind == "recompile" and runs_eagerly(finding):
        return max(by_frame.values(), default=0) + owner.measured.eager_calls
    return max(by_frame.values(), default=0) or owner.measured.calls


def _wrapped_function(context: Context, compile: Compile) -> Place | None:
    wrapper = context.history.wrappers.get(compile.started.wrapper if compile.started else None)
    return wrapper.function if wrapper else None


def _compiles_through(context: Context, function: Place) -> list[Compile]:
    return [each for each in context.history.compiles.values() if _wrapped_function(context, each) == function]


def _home(context: Context, function: Place) -> Place | None:
    compiles = _compiles_through(context, function)
    return context.home(compiles[0]) if compiles and is_library(function.file) else function
