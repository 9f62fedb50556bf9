"""Words what the numerics checks found."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator

from torchglass.diagnosis.findings import Finding, finding_for, identity
from torchglass.diagnosis.stage_names import stage_name
from torchglass.dump import checks
from torchglass.dump.checks import Link, Mismatch, NonFinite, Operation
from torchglass.dump.history import Compile
from torchglass.dump.text import count
from torchglass.formats.resumes import original_name
from torchglass.formats.stacks import Place, nearest_of_user
from torchglass.rules.advice import Advice
from torchglass.rules.context import Context
from torchglass.rules.nonfinite import CompiledOnly, TracedValue

_MOST_OPERANDS = 4


def findings(context: Context) -> Iterator[Finding]:
    """Yield one finding for each line and cause, however many graphs and calls have it."""
    merged: dict[object, Finding] = {}
    for finding in (*_nonfinite(context), *_mismatches(context)):
        if first := merged.get(key := (identity(finding), finding.file, finding.line)):
            finding = dataclasses.replace(first, count=(first.count or 1) + (finding.count or 1))
        merged[key] = finding
    yield from merged.values()


def _nonfinite(context: Context) -> Iterator[Finding]:
    events = [(compile, event) for compile in context.history.all_compiles for event in compile.of(NonFinite)]
    calls = {event.id: event.calls for event in context.history.other.of(checks.Recurred)}
    for compile, event in sorted(events, key=lambda pair: pair[1].id):
        if event.follows is not None or not event.chain:
            continue
        origin = _to_blame(event.chain)
        spread = [_spread(other, context.history.name_of(at)) for at, other in events if other.follows == event.id]
        details = [*_evidence(event, origin), *event.remarks, *spread[:1], *_reproducer(event)]
        advice = context.advise("nonfinite", TracedValue(event, origin))
        places = ((nearest_of_user(link.operation.stack), link) for link in event.chain if not link.came_in)
        related = [(place, f"{_operation_name(link.operation)} made {link.value}") for place, link in places]
        cause = event.untraced or origin.came_in or _operation_name(origin.operation)
        finding = _finding(context, advice, origin.operation, compile, _summary(event, origin), cause, details, related)
        yield dataclasses.replace(finding, count=calls.get(event.id, 1))


def _to_blame(chain: tuple[Link, ...]) -> Link:
    """Return the link where the value began. A mask that came in has no line here, and is harmless until used."""
    return next((link for link in chain if not (link.came_in and link.is_mask)), chain[0])


def _summary(event: NonFinite, origin: Link) -> str:
    when, first, last = f"in call {event.call}", event.chain[0], event.chain[-1]
    if event.untraced:
        return f"{origin.value} reached {event.result} {when}, and its origin was not found: {event.untraced}"
    if first.came_in:
        opening = f"{first.value} came in with {_incoming(first)} {when}"
    else:
        made = f"masked with {first.value}" if first.is_mask else f"produced {first.value}"
        opening = f"{_operation_name(first.operation)}{_within(first.operation)} {made} {when}"
    if last is first:
        return f"{opening}, which reached {event.result}"
    verb = "spread to" if last.value == first.value else f"turned into {last.value} in"
    return f"{opening}, which {_operation_name(last.operation)}{_at(last, origin)} {verb} {event.result}"


def _incoming(link: Link) -> str:
    return str(link.came_in) if link.operation.backward else f"the input {link.came_in}"


def _evidence(event: NonFinite, origin: Link) -> Iterator[str]:
    for link in () if event.untraced else event.chain:
        operation = link.operation
        operands = "; ".join(map(_tensor, operation.operands[:_MOST_OPERANDS]))
        if link.came_in:
            yield f"{link.came_in} was {operands} before the {'backward' if operation.backward else 'graph'} ran."
        else:
            where = _at(link, origin) + ("" if link is event.chain[0] else _within(operation))
            part = f" (in `aten.{operation.aten}`)" if operation.aten not in (None, operation.name) else ""
            yield f"{_operation_name(operation)}{where} made {link.value}{part}" + (
                f" from {operands}." if operands else "."
            )
    yield f"{event.result} was {_tensor(event.tensor)}."


def _spread(event: NonFinite, function: str | None) -> str:
    first = event.chain[0]
    through = f" with {first.came_in}" if first.came_in else ""
    graph = f"a graph of {function}" if function else event.graph
    return f"Later, {first.value} came into {graph}{through}. That is presumed to follow from this."


def _mismatches(context: Context) -> Iterator[Finding]:
    for compile in context.history.all_compiles:
        for event in compile.of(Mismatch):
            details = [f"Eager gives {_tensor(event.expected)}.", f"The compiled code gives {_tensor(event.actual)}."]
            if event.honest:
                details.append(f"Rounding explains a relative error of {event.honest:.1e}, against float64.")
            if not event.located:
                details.append("The first wrong operation was not found. This line is the one next to the result.")
            details += [*event.remarks, *_reproducer(event)]
            stage, summary = _stage(event), _mismatch(event)
            if "eager" in event.checks:
                advice = context.advise("mismatch", event)
                yield _finding(context, advice, event.operation, compile, summary, stage, details, [])
                # The other check has its own kind of finding, but need not say it all again.
                summary, details = f"only the compiled code has {_nonfinite_counts(event.actual)} in {event.result}", []
            if "nan" in event.checks:
                advice = context.advise("nonfinite", CompiledOnly(event, stage))
                yield _finding(context, advice, event.operation, compile, summary, stage, details, [])


def _mismatch(event: Mismatch) -> str:
    operation = event.operation
    what = f"{_operation_name(operation)}{_within(operation)}" if event.located else "the graph"
    verdict = "misleads the compiler" if event.stage in ("fake", "schema") else f"gets {what} wrong"
    return f"{_stage(event)} {verdict}: in call {event.call}, {event.result} {_error(event)}"


def _stage(event: Mismatch) -> str:
    return stage_name(
        event.stage, event.backend, event.operation.aten, event.group, event.pass_function or event.pass_name
    )


def _error(event: Mismatch) -> str:
    expected, actual = event.expected, event.actual
    if event.largest is not None:
        relative = "" if event.relative is None else f" (relative error {event.relative:.2g})"
        return f"is off from eager by up to {event.largest:.3g}{relative}"
    if (expected.shape, expected.dtype) != (actual.shape, actual.dtype):
        return f"is {_form(actual)}, where eager's is {_form(expected)}"
    if expected.nonfinite == actual.nonfinite:
        return f"has its {_nonfinite_counts(actual)} in other places than eager's"
    return (
        f"has {_nonfinite_counts(actual) or 'no NaN or Inf'}, where eager's has {_nonfinite_counts(expected) or 'none'}"
    )


def _finding(
    context: Context,
    advice: Advice,
    operation: Operation,
    compile: Compile,
    summary: str,
    cause: str,
    details: list[str],
    related: list[tuple[Place | None, str]],
) -> Finding:
    place = context.quoted(nearest_of_user(operation.stack) or context.home(compile))
    if (inner := nearest_of_user(operation.stack[-1:])) and inner != place:
        details = [f"The operation itself is in a library, at {inner.file}:{inner.line}: {inner.code}", *details]
        related = [(inner, f"calls `{operation.name}`, in library code"), *related]
    details = [detail[:1].upper() + detail[1:] for detail in details]
    name = original_name(place.function) if place else None
    return finding_for(
        context, advice, place, name, summary, cause=cause, compiles=[compile], details=details, related=related
    )


def _operation_name(operation: Operation) -> str:
    return f"the backward of `{operation.name}`" if operation.backward else f"`{operation.name}`"


def _at(link: Link, origin: Link) -> str:
    place = nearest_of_user(link.operation.stack)
    return f" at {place}" if place and place != nearest_of_user(origin.operation.stack) else ""


def _within(operation: Operation) -> str:
    return f" in {operation.module}" if operation.module else ""


def _reproducer(event: NonFinite | Mismatch) -> list[str]:
    return [f"To reproduce it, run {event.reproducer} in the dump."] if event.reproducer else []


def _form(tensor: checks.Tensor) -> str:
    return f"{tensor.dtype}{list(tensor.shape)}"


def _nonfinite_counts(tensor: checks.Tensor) -> str:
    return " and ".join(f"{number} {kind}" for kind, number in tensor.nonfinite.items())


def _tensor(tensor: checks.Tensor) -> str:
    text = _form(tensor)
    if tensor.low is not None and tensor.high is not None:
        text += f" = {tensor.low:.4g}" if tensor.low == tensor.high else f" in [{tensor.low:.4g}, {tensor.high:.4g}]"
    elif len(tensor.nonfinite) == 1:
        return f"{text} = {next(iter(tensor.nonfinite))}"
    if tensor.nonfinite:
        text += f" with {_nonfinite_counts(tensor)} in {count(math.prod(tensor.shape), 'element')}"
    return text
