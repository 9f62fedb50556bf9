"""Works out, for each recompile, which one change set it off and which lines are involved."""

from __future__ import annotations

import ast
import dataclasses
import functools
import itertools
import os
from collections import Counter
from collections.abc import Iterable, Iterator

from torchglass.analysis.syntax import FUNCTIONS, last_name, words_of
from torchglass.dump import events
from torchglass.dump.history import Compile, Function
from torchglass.dump.trace import MOST_REASONS
from torchglass.formats.files import is_torch
from torchglass.formats.guard_failures import ZERO_OR_ONE, GuardFailure, Message, parse_guard_failure
from torchglass.formats.guard_trees import place_in_remark
from torchglass.formats.guarded_values import (
    NO_REASON,
    GuardedValue,
    ValueChange,
    change_in,
    guarded_value,
    requirements,
)
from torchglass.formats.sources import plain
from torchglass.formats.stacks import Place, Stack
from torchglass.rules.context import Context
from torchglass.rules.recompile import INFERENCE_MODE, Assumption, Assumptions, Change

_UNEXPLAINED = ValueChange(GuardedValue("a guard that this release of PyTorch does not name", "condition"))


_Candidate = tuple[GuardFailure, ValueChange]


def changes(context: Context) -> Iterator[Change]:
    variants: dict[str, dict[str, Compile]] = {}
    by_function: dict[str, dict[int, set[str]]] = {}  # The variants of a wrapper can be for several functions.
    known: dict[int, Assumptions] = {}
    last: dict[str, GuardedValue] = {}

    def assumed_by(compile: Compile | None) -> Assumptions:
        if compile is not None and id(compile) not in known:
            known[id(compile)] = _assumptions(compile)
        return known.get(id(compile), {})

    by_frame: dict[str, list[Compile]] = {}
    for compile in context.history.compiles.values():
        by_frame.setdefault(compile.id.frame, []).append(compile)

    @functools.cache
    def spread_in(frame: str) -> Counter[GuardedValue]:
        return spread(map(assumed_by, by_frame[frame]))

    for compile in context.history.compiles.values():
        frame, ordinal = compile.id
        if ordinal == "0":  # Also after a reset, which is no recompile.
            variants[frame], by_function[frame] = {}, {}
        earlier, function = variants.setdefault(frame, {}), context.history.function_of(compile)
        own = by_function.setdefault(frame, {}).setdefault(id(function), set())
        for variant in compile.of(events.EarlierGuards):
            earlier[variant.label] = Compile(record=[events.Guards(None, variant.guards)])
        if compile.recompiled or (earlier and frame):
            new, recent = assumed_by(compile), list(itertools.islice(reversed(earlier), MOST_REASONS))
            stated = [(guard, change_in(guard)) for guard in map(parse_guard_failure, compile.reasons[:MOST_REASONS])]
            candidates = stated or [_inferred(each, assumed_by(earlier.get(each)), new) for each in recent or [""]]
            if wrapper := _wrapper_of(function):
                candidates = [each for each in candidates if each[0].variant in own] or candidates
            old = {guard.variant: assumed_by(earlier.get(guard.variant)) for guard, _ in candidates}
            guard, failure = _nearest(candidates, old, new, last.get(frame))
            if other := _better_cause(failure.value, old[guard.variant], new, spread_in(frame), last.get(frame)):
                guard, failure = GuardFailure(guard.variant, "", "", ()), ValueChange(other)
            last[frame] = failure.value
            change = _change(context, compile, guard, failure, old[guard.variant], new)
            change = dataclasses.replace(change, nearest=earlier.get(guard.variant))
            is_shared = not own and any(by_function[frame].values())
            yield dataclasses.replace(change, shared_wrapper=wrapper if is_shared else None)
        if compile.made_code and compile.started:
            earlier[compile.started.label] = compile
            own.add(compile.started.label)


def spread(variants: Iterable[Assumptions]) -> Counter[GuardedValue]:
    """Count the different values that each thing has across a function's variants. Strides follow from sizes."""
    values = {
        (subject, each.value, each.address)
        for assumed in variants
        for subject, each in assumed.items()
        if subject.aspect not in ("stride", "offset")
    }
    return Counter(subject for subject, *_ in values)


def _better_cause(
    stated: GuardedValue, old: Assumptions, new: Assumptions, values: Counter[GuardedValue], usual: GuardedValue | None
) -> GuardedValue | None:
    """Find what explains more variants than the first guard that failed. A flag explains only two."""
    differing = differences(old, new) if new else [usual] if usual else []
    best = max(differing, key=lambda each: values[each], default=None)
    is_of_few = 0 < values[stated] <= 2 and stated.aspect not in ("size", "length", "keys")
    return best if best and is_of_few and values[best] > 2 else None


def _wrapper_of(function: Function | None) -> Place | None:
    """Return the wrapper through which a function is compiled, if that is a decorator's and not PyTorch's own."""
    return function.wrapper if function and function.wrapper and not is_torch(function.wrapper.file) else None


def failed_guard(failure: GuardFailure, variant: Compile) -> int | None:
    """Return the position of the guard that failed among that variant's guards, if it can be told."""
    guards = [guard.text for each in variant.of(events.Guards) for guard in each.guards]
    text, value = plain(failure.text), change_in(failure).value
    same = (position for position, guard in enumerate(guards) if plain(guard) == text)
    about = (position for position, guard in enumerate(guards) if any(each[0] == value for each in requirements(guard)))
    fallback = {"state": "___check_global_state", "aliasing": "check_no_aliasing"}.get(value.aspect)
    alike = (position for position, guard in enumerate(guards) if fallback and guard.startswith(fallback))
    return next(same, next(about, next(alike, None)))


def _assumptions(compile: Compile) -> Assumptions:
    known: Assumptions = {}
    if compile.started and compile.started.inference_mode is not None and compile.made_code:
        known[INFERENCE_MODE] = Assumption("on" if compile.started.inference_mode else "off")
    for shape in compile.of(events.Shape):
        if shape.what == "create_symbol":
            symbol = Assumption(str(shape.details.get("val")), shape.stack[-1] if shape.stack else None, exact=False)
            known[guarded_value(str(shape.details.get("source")))] = symbol
    for guards in compile.of(events.Guards):
        places: dict[int | None, Place] = dict(enumerate(guards.places))
        for guard in guards.guards:
            for subject, value, address in requirements(guard.text):
                if subject.aspect in ("size", "stride", "offset") and not value.isdigit():
                    # The guard equates it with another symbol, whose value it had.
                    if other := known.get(guarded_value(value)):
                        known.setdefault(subject, other._replace(exact=False))
                elif subject not in known or (not known[subject].exact and value == known[subject].value):
                    known[subject] = Assumption(value, places.get(guard.place), address=address)
    return known


def differences(old: Assumptions, new: Assumptions) -> list[GuardedValue]:
    """Return the values for which the old variant could not serve the new one's call. Strides follow from sizes."""
    return [
        subject
        for subject, assumed in old.items()
        if (other := new.get(subject))
        and assumed.exact
        and subject.aspect not in ("stride", "offset")
        and (
            assumed.value != other.value
            or ("" not in (assumed.address, other.address) and assumed.address != other.address)
        )
    ]


def _inferred(variant: str, old: Assumptions, new: Assumptions) -> _Candidate:
    """Take the cause from the guards of two variants, where PyTorch gives no reason."""
    differing = differences(old, new)
    return GuardFailure(variant, "", "", ()), ValueChange(differing[0]) if differing else _UNEXPLAINED


def _nearest(
    candidates: list[_Candidate], old: dict[str, Assumptions], new: Assumptions, usual: GuardedValue | None
) -> _Candidate:
    """Choose the variant that came closest to serving the call. The others also differ in older ways."""
    if not new:  # Refused at the limit, so nothing is known of this call.
        return next((each for each in candidates if each[1].value == usual), candidates[0])

    def distance(candidate: _Candidate) -> tuple[int, int]:
        (guard, failure), before = candidate, old[candidate[0].variant]
        states = len(guard.quality.split()) if guard.text.startswith("GLOBAL_STATE") else 1
        return len({_in_general(each, before, new) for each in (failure.value, *differences(before, new))}), states

    return min(candidates, key=distance)


def _in_general(subject: GuardedValue, old: Assumptions, new: Assumptions) -> object:
    """Return what equal changes share. One change shows in every layer of a model, and one size in many tensors."""
    if subject.aspect == "size" and subject in old and subject in new:
        return old[subject].value, new[subject].value
    return subject.of_any_item


def _change(
    context: Context, compile: Compile, guard: GuardFailure, failure: ValueChange, old: Assumptions, new: Assumptions
) -> Change:
    if failure.value.aspect == "condition" and failure.value != NO_REASON and (differing := differences(old, new)):
        failure = failure._replace(value=differing[0])
    elif failure.value.aspect == "inference" and INFERENCE_MODE in differences(old, new):
        failure = ValueChange(INFERENCE_MODE)
    subject = failure.value
    before, after = _assumption(old, subject), _assumption(new, subject)
    now = failure.new if guard.message is Message.NOT_A_TENSOR else None if after else _seen(compile, subject)
    failure = failure._replace(
        old=failure.old or (before and before.value), new=now or (after and after.value) or failure.new
    )
    files = {*context.history.sources, *(call.file for call in (*guard.stack, *compile.callers))}
    files |= {function.place.file for function in context.history.functions.values()}
    files |= {call.file for shape in compile.of(events.Shape) for call in shape.stack}
    remarks = [part for part in guard.remark.split(") and ") if not (failure.bound and ZERO_OR_ONE in part)]
    remarked = [place for part in remarks if (place := place_in_remark(part, files, None)) and place.file in files]
    read = _first_reader(subject, files, old, new) or _mention(context, compile, subject)
    stack = (
        tuple(_as_recorded(call, context) for call in guard.stack) or tuple(remarked[:1]) or ((read,) if read else ())
    )
    fixed = _fixing(compile, subject) or (tuple(remarked[-1:]) if failure.bound else ())
    others = {each: (old[each].value, new[each].value) for each in differences(old, new) if _is_news(each, subject)}
    return Change(
        compile,
        guard,
        failure,
        stack and compile.whole_stack(stack),
        fixed and compile.whole_stack(fixed),
        after is not None and not after.exact,
        others,
        old,
        new,
    )


def _seen(compile: Compile, subject: GuardedValue) -> str | None:
    """Return the value that failed a guard, where no new variant has it, as at the recompile limit."""
    facts = (each for event in compile.of(events.FailedGuards) for each in event.facts)
    value = next((each.value for each in facts if guarded_value(each.source).name == subject.name), None)
    if value and subject.aspect == "size" and value.shape and subject.position is not None:
        return next(iter(value.shape[subject.position :]), None)
    return value.constant or None if value and subject.aspect == "value" else None


def _as_recorded(call: Place, context: Context) -> Place:
    """Find the file of a call whose code has a relative name, as under `runpy`. The program's folder was another."""
    sources, folder = context.history.sources, os.path.join(os.getcwd(), "")
    if call.file in sources or not call.file.startswith(folder):
        return call
    files = [file for file in sources if file.endswith(os.sep + call.file.removeprefix(folder))]
    return dataclasses.replace(call, file=files[0]) if len(files) == 1 else call


def _assumption(known: Assumptions, subject: GuardedValue) -> Assumption | None:
    """Look up an assumption, also under a kindred aspect: a value that stops being None is then guarded by its type."""
    if subject.aspect == "length" and subject not in known:  # A dictionary's is not printed.
        keys = [each for each in known if each[:2] == (subject.name, "keys")]
        return Assumption(str(len(keys))) if keys else None
    aspects = ("type", "identity", "value") if subject.aspect in ("value", "type", "identity") else ()
    return next(filter(None, map(known.get, (subject, *(GuardedValue(subject.name, each) for each in aspects)))), None)


def _first_reader(subject: GuardedValue, files: set[str], *variants: Assumptions) -> Place | None:
    """Return the line of the guard on a value or, failing that, of any on the same value or on a part of it."""
    parts = (f"{subject.name}.", f"{subject.name}[")
    related = [
        (each != subject, each.name != subject.name, assumed.place)
        for known in variants
        for each, assumed in known.items()
        if assumed.place
        and assumed.place.file in files
        and (each.name in subject.name.split(" and ") or each.name.startswith(parts))
    ]
    return min(related, key=lambda entry: entry[:2])[2] if related and subject.aspect != "state" else None


def _mention(context: Context, compile: Compile, subject: GuardedValue) -> Place | None:
    """Find in the source the line that first used an argument, since older releases do not say."""
    function, started = context.history.function_of(compile), compile.started
    if function is None or started is None or subject.aspect in ("state", "backend", "condition"):
        return None
    since = context.history.resumes[started.resume].line if started.resume in context.history.resumes else 0
    if subject.name.startswith("___stack"):
        return Place(function.place.file, since)
    definition = context.program.function_at(function.place)
    reads = [
        each
        for statement in (
            definition.statement.body if definition and isinstance(definition.statement, FUNCTIONS) else ()
        )
        for each in ast.walk(statement)
    ]
    for word in reversed(words_of(subject.name)):  # The most specific part of a name such as `self.config.mode`.
        lines = [each.lineno for each in reads if isinstance(each, ast.expr) and last_name(each) == word]
        if later := [line for line in lines if line >= since]:
            return Place(function.place.file, min(later))
    return None


def _fixing(compile: Compile, subject: GuardedValue) -> Stack:
    for shape in compile.of(events.Shape):
        sources = shape.details.get("sources") if shape.what == "symbolic_shape_specialization" else None
        if isinstance(sources, list) and subject in (guarded_value(str(source)) for source in sources):
            return shape.stack
    return ()


def _is_news(other: GuardedValue, subject: GuardedValue) -> bool:
    """Whether the change of `other` does not simply follow from the change of `subject`."""
    replaced = subject.aspect in ("identity", "type", "length", "keys", "rank")
    inside = other.name == subject.name or other.name.startswith((f"{subject.name}.", f"{subject.name}["))
    return other != subject and not (replaced and inside) and "__" not in other.name
