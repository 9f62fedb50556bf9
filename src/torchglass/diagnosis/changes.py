"""Works out, for each recompile, which one change set it off and which lines are involved."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass

from torchglass.diagnosis import scene
from torchglass.diagnosis.facts import Fact, Subject, differences, facts, subject_of
from torchglass.diagnosis.failures import Failure, failures
from torchglass.diagnosis.syntax import first_mention
from torchglass.dump import events
from torchglass.dump.events import Place, Stack
from torchglass.dump.guards import place_in_remark
from torchglass.dump.history import Compile, History

ZERO_OR_ONE = "0/1 specialization"
_UNEXPLAINED = Failure(Subject("a guard that this release of PyTorch does not name", "condition"))
_MOST_COMPARED = 16
"""Of the variants that a call could not use, so that a raised limit does not cost quadratic time."""

Facts = dict[Subject, Fact]


@dataclass(frozen=True)
class Change:
    """One recompile."""

    compile: Compile
    failure: Failure
    """With the values that the guards of the two variants add."""
    read: Stack
    """The line that first needed the value, behind the calls that led to it."""
    fixed: Stack
    """The line that turned a dynamic size or number into a constant, or branched on it."""
    is_dynamic: bool
    """Whether the new variant serves other values as well."""
    others: dict[Subject, tuple[str, str]]
    """What else differs from that variant."""


def changes(history: History) -> Iterator[Change]:
    variants: dict[str, dict[str, Compile]] = {}
    known: dict[int, Facts] = {}
    last: dict[str, Subject] = {}

    def facts_of(compile: Compile | None) -> Facts:
        if compile is not None and id(compile) not in known:
            known[id(compile)] = facts(compile)
        return known.get(id(compile), {})

    for compile in history.compiles.values():
        label = compile.started.label if compile.started else ""
        frame, _, ordinal = label.rpartition("/")
        if ordinal == "0":  # Also after a reset, which is no recompile.
            variants[frame] = {}
        earlier = variants.setdefault(frame, {})
        if compile.recompiled or (earlier and frame):
            new = facts_of(compile)
            recent = list(earlier)[: -_MOST_COMPARED - 1 : -1]
            candidates = failures(compile) or [_inferred(each, facts_of(earlier[each]), new) for each in recent]
            old = {each.variant: facts_of(earlier.get(each.variant)) for each in candidates[:_MOST_COMPARED]}
            failure = _nearest(candidates[:_MOST_COMPARED] or [_UNEXPLAINED], old, new, last.get(frame))
            last[frame] = failure.subject
            yield _change(history, compile, failure, old.get(failure.variant, {}), new)
        if scene.made_code(compile):
            earlier[label] = compile


def _inferred(variant: str, old: Facts, new: Facts) -> Failure:
    """Where PyTorch gives no reason, the two variants' guards may."""
    differing = differences(old, new)
    return dataclasses.replace(Failure(differing[0]) if differing else _UNEXPLAINED, variant=variant)


def _nearest(candidates: list[Failure], old: dict[str, Facts], new: Facts, usual: Subject | None) -> Failure:
    """The failure of the variant that came closest to serving the call. The others also differ in older ways."""
    if not new:  # Refused at the limit, so nothing is known of this call.
        return next((each for each in candidates if each.subject == usual), candidates[0])

    def distance(failure: Failure) -> tuple[int, int]:
        states = len(failure.condition.split()) - 2 if failure.condition.startswith("GLOBAL_STATE") else 1
        before = old.get(failure.variant, {})
        return len({_in_general(each, before, new) for each in (failure.subject, *differences(before, new))}), states

    return min(candidates, key=distance)


def _in_general(subject: Subject, old: Facts, new: Facts) -> object:
    """One change shows in every layer of a model, and one size in many tensors."""
    if subject.aspect == "size" and subject in old and subject in new:
        return old[subject].value, new[subject].value
    return subject.of_any_item


def _change(history: History, compile: Compile, failure: Failure, old: Facts, new: Facts) -> Change:
    if failure.subject.aspect == "condition" and (differing := differences(old, new)):
        failure = dataclasses.replace(failure, subject=differing[0])
    subject = failure.subject
    before, after = _fact(old, subject), _fact(new, subject)
    failure = dataclasses.replace(
        failure, old=failure.old or (before and before.value), new=(after and after.value) or failure.new
    )
    files = {*history.sources, *(call.file for call in (*failure.stack, *scene.callers(compile)))}
    files |= {function.place.file for function in history.functions.values()}
    files |= {call.file for shape in compile.of(events.Shape) for call in shape.stack}
    remarks = [part for part in failure.remark.split(") and ") if not (failure.bound and ZERO_OR_ONE in part)]
    remarked = [place for part in remarks if (place := place_in_remark(part, files, None)) and place.file in files]
    read = _first_reader(subject, files, old, new) or _mention(history, compile, subject)
    stack = failure.stack or tuple(remarked[:1]) or ((read,) if read else ())
    fixed = _fixing(compile, subject) or (tuple(remarked[-1:]) if failure.bound else ())
    others = {each: (old[each].value, new[each].value) for each in differences(old, new) if _is_news(each, subject)}
    return Change(
        compile,
        failure,
        stack and scene.whole_stack(compile, stack),
        fixed and scene.whole_stack(compile, fixed),
        after is not None and not after.exact,
        others,
    )


def _fact(known: Facts, subject: Subject) -> Fact | None:
    """A value that stops being None, or a function that becomes a module, is guarded in another way afterwards."""
    if subject.aspect == "length" and subject not in known:  # A dictionary's is not printed.
        keys = [each for each in known if each[:2] == (subject.name, "keys")]
        return Fact(str(len(keys))) if keys else None
    aspects = ("type", "identity", "value") if subject.aspect in ("value", "type", "identity") else ()
    return next(filter(None, map(known.get, (subject, *(Subject(subject.name, each) for each in aspects)))), None)


def _first_reader(subject: Subject, files: set[str], *variants: Facts) -> Place | None:
    """The line of the guard on the subject or, failing that, of any on the same value or on a part of it."""
    parts = (f"{subject.name}.", f"{subject.name}[")
    related = [
        (each != subject, each.name != subject.name, fact.place)
        for known in variants
        for each, fact in known.items()
        if fact.place
        and fact.place.file in files
        and (each.name in subject.name.split(" and ") or each.name.startswith(parts))
    ]
    return min(related, key=lambda entry: entry[:2])[2] if related and subject.aspect != "state" else None


def _mention(history: History, compile: Compile, subject: Subject) -> Place | None:
    """Older releases do not say which line first used an argument."""
    function, started = scene.function_of(history, compile), compile.started
    if function is None or started is None or subject.aspect in ("state", "backend", "condition"):
        return None
    since = history.resumes[started.resume].line if started.resume in history.resumes else 0
    if subject.name.startswith("___stack"):
        return Place(function.place.file, since)
    return first_mention(history, function.place, subject.name, since)


def _fixing(compile: Compile, subject: Subject) -> Stack:
    for shape in compile.of(events.Shape):
        sources = shape.details.get("sources") if shape.what == "symbolic_shape_specialization" else None
        if isinstance(sources, list) and subject in (subject_of(str(source)) for source in sources):
            return shape.stack
    return ()


def _is_news(other: Subject, subject: Subject) -> bool:
    """Whether it does not simply follow from the change of `subject`."""
    replaced = subject.aspect in ("identity", "type", "length", "keys", "rank")
    inside = other.name == subject.name or other.name.startswith((f"{subject.name}.", f"{subject.name}["))
    return other != subject and not (replaced and inside) and "__" not in other.name
