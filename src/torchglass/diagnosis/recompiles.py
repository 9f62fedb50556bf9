"""Groups recompiles by their cause."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Sequence

from torchglass.diagnosis import scene
from torchglass.diagnosis.assignments import assignment
from torchglass.diagnosis.changes import Change, changes
from torchglass.diagnosis.facts import Subject
from torchglass.diagnosis.findings import Finding, found
from torchglass.diagnosis.recompile_advice import advise
from torchglass.dump.events import Place
from torchglass.dump.history import History
from torchglass.dump.places import is_library, is_standard, is_torch, nearest_of_user
from torchglass.dump.text import count, one_line

_SHAPE = ("size", "stride")
_OF_TENSORS = (*_SHAPE, "rank", "dtype", "device", "requires_grad")


def findings(history: History) -> Iterator[Finding]:
    for group in _groups(history):
        yield _finding(history, group)


def _groups(history: History) -> list[list[Change]]:
    """Each starts with a change that is the cause, and also has those in later frames that it brought about."""
    groups: dict[object, list[Change]] = {}
    leaders: list[tuple[Change, object]] = []
    pieces: set[str] = set()
    fixed_at: dict[object, Place] = {}
    everything = list(changes(history))
    for change in everything:
        if change.fixed:
            fixed_at.setdefault(_subject_key(change), change.fixed[-1])
    for change in everything:
        # One call of the program recompiles each of its frames at most once.
        piece = change.compile.started.label.rpartition("/")[0] if change.compile.started else ""
        call = scene.call_of(history, change.compile)
        if piece in pieces or (leaders and scene.call_of(history, leaders[0][0].compile) != call):
            leaders, pieces = [], set()
        pieces.add(piece)
        line = fixed_at.get(_subject_key(change))
        key = (line.file, line.line) if line else next((k for each, k in leaders if _follows(change, each)), None)
        key = key or _subject_key(change)
        leaders.append((change, key))
        groups.setdefault(key, []).append(change)
    return list(groups.values())


def _subject_key(change: Change) -> tuple[object, ...]:
    started, subject = change.compile.started, change.failure.subject
    index = subject.position if subject.aspect == "size" else None
    if subject[:2] == ("fn", "type"):  # Each class of PyTorch's is a function of its own to us, but not to Dynamo.
        return started and started.label.rpartition("/")[0], *subject
    return started and started.function, subject.of_any_item.name, subject.aspect, index


def _follows(change: Change, leader: Change) -> bool:
    """Whether it is the same change, seen by a frame that runs later in the same call."""
    mine, theirs = change.failure, leader.failure
    if mine.subject.aspect in _SHAPE:
        return theirs.subject.aspect in _SHAPE and not change.fixed
    same_name = mine.subject.name.rpartition(".")[2] == theirs.subject.name.rpartition(".")[2]
    same_values = (mine.old, mine.new) == (theirs.old, theirs.new) and mine.old not in (None, "True", "False")
    return mine.subject.aspect == theirs.subject.aspect and (
        same_name or same_values or mine.subject.aspect == "requires_grad"
    )


def _finding(history: History, group: list[Change]) -> Finding:
    first = min(group, key=lambda change: scene.is_pytorchs(history, change.compile))
    own = [change for change in group if _subject_key(change) == _subject_key(first)]
    subject = _as_the_user_knows_it(history, first)
    compiles = [change.compile for change in group]
    name = scene.name_of(history, first.compile)
    refused = [compile for compile in compiles if scene.hit_limit(compile)]
    raised = any("FailOn" in (compile.finished.error or "") for compile in refused if compile.finished)

    fixed = next((change.fixed for change in own if change.fixed), ())
    read = next((change.read for change in own if change.read), ())
    call = scene.call_of(history, first.compile)
    place = nearest_of_user(fixed or read) or call or scene.home(history, first.compile)
    if not (fixed or read) and subject.aspect not in ("state", "backend"):
        place = scene.home(history, first.compile)

    summary = f"{name} recompiled {_times(len(own))}"
    if refused:
        summary += ", hit the recompile limit and " + ("raised" if raised else "now runs eagerly")
    summary += f": {_what_changed(subject, own)}"
    advice = advise(history, subject, own)
    summary += f" ({advice.meaning})" if advice.meaning else ""
    if assigned := assignment(history, first.compile, subject):
        summary += f" (assigned at {assigned})"

    details = []
    if fixed:
        verb = "branches on it" if any(c.failure.bound and c.fixed for c in own) else "needs it as a constant"
        who = "this line" if _innermost(fixed) == nearest_of_user(fixed) else _innermost(fixed)
        details.append(f"{who} {verb}, so each new value can need a new compile")
    # A tensor is guarded whole where it is first touched, and there a library mostly just passes it on.
    telling = read and not (subject.aspect in _OF_TENSORS and is_library(_innermost(read).file))
    if telling and place and str(reader := _innermost(read)) not in (str(place), fixed and str(_innermost(fixed))):
        details.append(f"read at {reader}" + (f": {reader.code}" if reader.code else ""))
    details += _also_changed(own)
    if later := [change.compile for change in group if _subject_key(change) != _subject_key(first)]:
        names = ", ".join(list(dict.fromkeys(str(scene.name_of(history, compile)) for compile in later))[:4])
        details.append(f"the same change cost {count(len(later), 'more recompile')} across graph breaks, in {names}")
    return found(
        "recompile",
        scene.quoted(history, place),
        name,
        summary,
        advice.fix,
        cause=str(subject.of_any_item),
        compiles=compiles,
        count=len(group),
        seconds=scene.seconds(compiles),
        details=details,
        eagerly=bool(refused) and not raised,
    )


def _innermost(stack: Sequence[Place]) -> Place:
    return next((call for call in reversed(stack) if not is_standard(call.file)), stack[-1])


def _times(number: int) -> str:
    return "once" if number == 1 else f"{number} times"


def _as_the_user_knows_it(history: History, change: Change) -> Subject:
    """A decorator's wrapper, and the code after a graph break, have names of their own for the user's values."""
    subject, started = change.failure.subject, change.compile.started
    function = scene.function_of(history, change.compile)
    name = subject.name
    if function and is_torch((function.wrapper or function.place).file):
        name = re.sub(r"^fn(?=[.\[]|$)", "self", name)
    elif function and function.wrapper and "." in function.place.function:
        name = re.sub(r"^args\[0\](?=\.)", "self", name)
    if started and started.resume in history.resumes:
        line = history.resumes[started.resume].line
        name = re.sub(r"^___stack\d+", f"(the result of line {line})", name)
    return subject._replace(name=name)


def _what_changed(subject: Subject, own: list[Change]) -> str:
    chain = [own[0].failure.old, *(change.failure.new for change in own)]
    for position, change in enumerate(own):  # What a refused or unexplained call had, a later failure may tell.
        chain[position] = chain[position] or change.failure.old
    values = [_shortened(value) for value in chain if value]
    distinct = [value for value, _ in itertools.groupby(values)]
    if subject.aspect == "condition":
        return f"a guard failed: {one_line(subject.name)}"
    if subject.aspect in ("identity", "type", "backend") and len(distinct) < 2:
        named = "".join(distinct)
        noun = {
            "identity": f"a different {named or 'object'}",
            "type": f"of another class{f' named {named}' * (len(values) > 1)}",
        }
        return f"{subject.name} was {noun.get(subject.aspect, 'a different object')}" + " each time" * (len(own) > 1)
    if subject.aspect == "identity":
        distinct = [("another " if value in values[:n] else "a ") + value for n, value in enumerate(values)]
    if len(distinct) < 2:
        bound = next((change.failure.bound for change in own if change.failure.bound), "")
        since = f" from {distinct[0]}" if distinct and not bound else ""
        return f"{subject} changed{since}" + (f", and {bound} no longer held" if bound else "")
    if len(distinct) == 2:
        return f"{subject} changed from {distinct[0]} to {distinct[1]}"
    return f"{subject} changed: " + ", ".join(distinct if len(distinct) <= 6 else [*distinct[:3], "...", distinct[-1]])


def _shortened(value: str) -> str:
    return f"{float(value):.6g}" if re.fullmatch(r"-?\d+\.\d{7,}(e-?\d+)?", value) else one_line(value, 40)


def _also_changed(own: list[Change]) -> list[str]:
    told = {(change.failure.old, change.failure.new) for change in own if change.failure.subject.aspect in _SHAPE}
    others: dict[str, str] = {}
    for change in own:
        for subject, (old, new) in change.others.items():
            if not (subject.aspect in _SHAPE and (old, new) in told):
                how = f"from {one_line(old, 30)} to {one_line(new, 30)}" if old != new else "to another object"
                others.setdefault(str(subject.of_any_item), f"{subject} {how}")
    more = f"; and {len(others) - 3} more" if len(others) > 3 else ""
    return [f"changed with it: {'; '.join(list(others.values())[:3])}{more}"] if others else []
