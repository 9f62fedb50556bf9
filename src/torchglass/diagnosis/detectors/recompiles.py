"""Groups recompiles by their cause."""

from __future__ import annotations

import ast
import dataclasses
import itertools
import re
from collections.abc import Sequence

from torchglass.analysis.syntax import last_name, spans, words_of
from torchglass.diagnosis.detectors import writers
from torchglass.diagnosis.detectors.changes import changes, spread
from torchglass.diagnosis.findings import Finding, compiles_of, edits_of, finding_for, is_normal, runs_eagerly
from torchglass.diagnosis.timing import total_seconds
from torchglass.dump.events import Place
from torchglass.dump.text import count, one_line
from torchglass.formats.files import is_library, is_standard, is_torch, package_of
from torchglass.formats.guarded_values import NO_REASON, GuardedValue, change_in
from torchglass.formats.guards import paraphrase
from torchglass.formats.stacks import nearest_of_user
from torchglass.rules.advice import Advice
from torchglass.rules.context import Context
from torchglass.rules.graph_break import bookkeeping_call
from torchglass.rules.recompile import INFERENCE_MODE, Change, Recompiles, is_written_by

_SHAPE = ("size", "stride", "offset")
_OF_TENSORS = (*_SHAPE, "rank", "dtype", "device", "requires_grad", "inference", "dispatch", "placements")


def with_recompiles(context: Context, breaks: list[Finding]) -> list[Finding]:
    """Add the recompiles to the graph breaks. Those that follow from a break become a part of its finding."""
    following: dict[int, list[Change]] = {}
    own: dict[object, Finding] = {}
    by_wrapper: dict[Place | None, list[Change]] = {}
    by_frame: dict[str, list[Change]] = {}
    for change in changes(context):
        by_frame.setdefault(change.compile.id.frame, []).append(change)
        by_wrapper.setdefault(change.shared_wrapper, []).append(change)
    for group in _groups(context, by_wrapper.pop(None, [])):
        if (index := _break_behind(context, group[0], breaks)) is None:
            finding = _finding(context, group, by_frame)
            # An edit serves every function, and advice to follow by hand only its own.
            key = edits_of(finding).found[:1] or finding.function, finding.file, finding.line, finding.fix
            own[key] = _merged(own[key], finding) if key in own else finding
        else:
            following.setdefault(index, []).extend(group)
    return [*own.values(), *(_wrapper_finding(context, group) for group in by_wrapper.values())] + [
        _with_followers(each, following[n]) if n in following else each for n, each in enumerate(breaks)
    ]


def _merged(first: Finding, second: Finding) -> Finding:
    """Join two findings that one change to one line would both remove."""
    if runs_eagerly(second) and not runs_eagerly(first):
        first, second = second, first
    return dataclasses.replace(
        first,
        count=(first.count or 0) + (second.count or 0),
        seconds=round((first.seconds or 0) + (second.seconds or 0), 3),
        details=[*first.details, f"also, {second.summary}"],
        _runs_eagerly=runs_eagerly(first) or runs_eagerly(second),
        _is_normal=is_normal(first) and is_normal(second),
        _compiles=compiles_of(first) + compiles_of(second),
    )


def _break_behind(context: Context, change: Change, breaks: list[Finding]) -> int | None:
    """Find the break that made the changing value: what its line computed, or the list that it appends to."""
    started, function = change.compile.started, context.history.function_of(change.compile)
    if started is None or function is None:
        return None
    value = change.failure.value
    variable = "".join(words_of(value.name)[:1])
    resume = context.history.resumes.get(-1 if started.resume is None else started.resume)
    for index, finding in enumerate(breaks):
        if finding.rule == "bookkeeping-call" and _is_in_helper(context, change, finding):
            return index
        is_of_a_size = finding.rule in ("data-dependent-shape", "tensor-item", "tensor-tolist")
        if is_normal(finding) or (value.aspect in _OF_TENSORS and not is_of_a_size):
            continue
        calls = [Place(finding.file or "", finding.line or 0), *(Place(at.file, at.line) for at in finding.related)]
        for site in (context.site(call) for call in calls if call.file == function.place.file):
            if resume and site.statement and variable.startswith("___stack") and spans(site.statement, resume.line):
                return index
            stored = [node for node in site.nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)]
            is_own_line = site.place and site.place.line == finding.line
            is_before = (
                resume
                and site.function
                and site.place
                and spans(site.function, resume.line)
                and site.place.line <= resume.line
            )
            if is_own_line and is_before and variable in map(last_name, stored):
                return index
            appended = [call.func.value for call in site.calls("append") if isinstance(call.func, ast.Attribute)]
            if is_own_line and value.aspect == "length" and value.name in map(ast.unparse, appended):
                return index
    return None


def _is_in_helper(context: Context, change: Change, finding: Finding) -> bool:
    """Say whether the value is read in the helper that keeps books, whose call has to go in any case."""
    calls = (*change.compile.callers, *(change.read or filter(None, [context.home(change.compile)])))
    helper = bookkeeping_call.helper_of(calls, context)
    places = (Place(finding.file or "", finding.line or 0), *(Place(at.file, at.line) for at in finding.related))
    return helper is not None and any(context.site(place).function is helper.function for place in places)


def _with_followers(finding: Finding, followers: list[Change]) -> Finding:
    compiles = [change.compile for change in followers]
    is_refused = any(compile.hit_limit for compile in compiles)
    cost = f"the value from this line changes between calls, which caused {count(len(compiles), 'recompile')}"
    numbers = (("", each.started.compile or 0) for each in compiles if each.started)
    return dataclasses.replace(
        finding,
        summary=f"the code after this line hit the recompile limit and now runs eagerly, because of a {finding.summary}"
        if is_refused
        else finding.summary,
        details=[*finding.details, cost],
        seconds=round((finding.seconds or 0) + (total_seconds(compiles) or 0), 3),
        _recompiles=len(compiles),
        _runs_eagerly=runs_eagerly(finding) or is_refused,
        _compiles=tuple(dict.fromkeys([*compiles_of(finding), *numbers])),
    )


def _groups(context: Context, everything: list[Change]) -> list[list[Change]]:
    """Group the changes. A group starts with the cause, and has the changes in later frames that follow from it."""
    groups: dict[object, list[Change]] = {}
    leaders: list[tuple[Change, object]] = []
    pieces: set[object] = set()
    fixed_at: dict[object, Place] = {}
    for change in everything:
        if change.fixed:
            fixed_at.setdefault(_subject_key(change), change.fixed[-1])
    for change in everything:
        # One call of the program recompiles each of its frames at most once.
        piece = change.compile.id.frame, context.history.name_of(change.compile)
        call = context.call_of(change.compile)
        if piece in pieces or (leaders and context.call_of(leaders[0][0].compile) != call):
            leaders, pieces = [], set()
        pieces.add(piece)
        line = fixed_at.get(_subject_key(change))
        key = (line.file, line.line) if line else next((k for each, k in leaders if _follows(change, each)), None)
        key = key or _subject_key(change)
        leaders.append((change, key))
        groups.setdefault(key, []).append(change)
    return list(groups.values())


def _subject_key(change: Change) -> tuple[object, ...]:
    started, subject = change.compile.started, change.failure.value
    index = subject.position if subject.aspect == "size" else None
    if subject[:2] == ("fn", "type"):  # Each class of PyTorch's is a function of its own to us, but not to Dynamo.
        return change.compile.id.frame, *subject
    return started and started.function, subject.of_any_item.name, subject.aspect, index


def _follows(change: Change, leader: Change) -> bool:
    """Whether it is the same change, seen by a frame that runs later in the same call."""
    mine, theirs = change.failure, leader.failure
    if mine.value.aspect in _SHAPE:
        return theirs.value.aspect in _SHAPE and not change.fixed
    same_name = mine.value.name.rpartition(".")[2] == theirs.value.name.rpartition(".")[2]
    same_values = (mine.old, mine.new) == (theirs.old, theirs.new) and mine.old not in (None, "True", "False")
    return mine.value.aspect == theirs.value.aspect and (
        same_name or same_values or mine.value.aspect == "requires_grad"
    )


def _finding(context: Context, group: list[Change], by_frame: dict[str, list[Change]]) -> Finding:
    first = min(group, key=lambda change: context.is_pytorchs(change.compile))
    own = [change for change in group if _subject_key(change) == _subject_key(first)]
    subject = _as_the_user_knows_it(context, first, first.failure.value)
    compiles = [change.compile for change in group]
    name = context.history.name_of(first.compile)
    refused = [compile for compile in compiles if compile.hit_limit]
    raised = any("FailOn" in (compile.finished.error or "") for compile in refused if compile.finished)

    fixed = next((change.fixed for change in own if change.fixed), ())
    read = next((change.read for change in own if change.read), ())
    call = context.call_of(first.compile)
    place = nearest_of_user(fixed or read) or call or context.home(first.compile)
    if not (fixed or read) and subject.aspect not in ("state", "backend"):
        place = context.home(first.compile)

    summary = f"{name} recompiled {_times(len(own))}"
    if refused:
        summary += ", hit the recompile limit and " + ("raised" if raised else "now runs eagerly")
    summary += f": {_what_changed(subject, own)}"
    reader = context.site(_innermost(fixed or read) if fixed or read else None)
    of_frame = by_frame[first.compile.id.frame]
    variants = [*filter(None, [of_frame[0].nearest]), *(change.compile for change in of_frame)]
    written = [is_written_by(each, first.failure.value) for each in variants]
    inside = writers.inside(reader, subject, any(written))
    assigned = inside or writers.outside(context, first.compile, subject)
    evidence = Recompiles(
        subject,
        own,
        name or "the function",
        context.compile_call(first.compile),
        reader,
        assigned,
        is_assigned_inside=bool(inside),
        is_attribute=words_of(subject.name)[:1] == [writers.receiver_of(context, first.compile)]
        and len(words_of(subject.name)) > 1,
        is_at_limit=bool(refused) or any(each.hit_limit for each in variants),
        variants=len(variants),
    )
    advice = _within_reach(context, evidence, context.advise("recompile", evidence))
    summary += f" ({advice.meaning})" if advice.meaning else ""
    if (
        assigned
        and not advice.is_normal
        and not (is_library(assigned.file) and advice.is_reachable)
        and not (inside and advice.related)
        and assigned not in dict(advice.related)
        and str(assigned) != str(place)
    ):
        summary += f" (assigned at {assigned})"

    details = []
    related = [(assigned, f"assigns {subject.name}")]
    if fixed:
        verb = "branches on it" if any(c.failure.bound and c.fixed == fixed for c in own) else "needs it as a constant"
        who = "this line" if _innermost(fixed) == nearest_of_user(fixed) else _innermost(fixed)
        related.append((_innermost(fixed), verb))
        details.append(f"{who} {verb}, so each new value can need a new compile")
    # A tensor is guarded whole where it is first touched, and there a library mostly just passes it on.
    telling = read and not (subject.aspect in _OF_TENSORS and is_library(_innermost(read).file))
    if telling and place and str(first_read := _innermost(read)) not in (str(place), fixed and str(_innermost(fixed))):
        related.append((first_read, f"reads {subject.name}"))
        details.append(f"read at {first_read}" + (f": {first_read.code}" if first_read.code else ""))
    if guard := next((each.guard.text for each in own if change_in(each.guard).value.aspect == "condition"), None):
        details += [] if subject.aspect == "condition" else [f"the guard that failed: {one_line(paraphrase(guard))}"]
    details += _across_variants(context, first, of_frame) if evidence.is_at_limit else []
    details += _also_changed(context, own)
    if later := [change.compile for change in group if _subject_key(change) != _subject_key(first)]:
        names = ", ".join(list(dict.fromkeys(str(context.history.name_of(compile)) for compile in later))[:4])
        details.append(f"the same change caused {count(len(later), 'more recompile')} across graph breaks, in {names}")
    return finding_for(
        context,
        advice._replace(name="".join(words_of(subject.name)[-1:]) if fixed or read else ""),
        place,
        name,
        summary,
        cause=str(subject.of_any_item),
        compiles=compiles,
        count=len(group),
        seconds=total_seconds(compiles),
        details=details,
        related=related,
        eagerly=bool(refused) and not raised,
    )


def _within_reach(context: Context, found: Recompiles, advice: Advice) -> Advice:
    """Put other advice in the place of any that would change a library's own state."""
    if advice.is_normal or advice.is_reachable or advice.described or not found.is_librarys:
        return advice
    owner = found.assigned or found.reader.place
    package = (package_of(owner.file) if owner else "") or "a library"
    fix = (
        f"{found.value.name} is the state of {package}, so leave it as it is. "
        "Compile only the modules that do not reach it, or accept a variant for each value"
    )
    kept = found.unavoidable(context, fix)
    return advice._replace(
        by_hand=kept.by_hand, edits=kept.edits if found.is_at_limit else advice.edits, besides=kept.besides
    )


def _across_variants(context: Context, first: Change, of_frame: list[Change]) -> list[str]:
    """Name all that differs between a function's variants, since at the limit each of them counts."""
    values = spread(each for change in of_frame for each in (change.before, change.after))
    by_kind = {
        subject.of_any_item: (subject, number)
        for subject, number in reversed(values.most_common())
        if number > 1 and "__" not in subject.name
    }
    told = [
        f"{_as_the_user_knows_it(context, first, subject)} ({number} values)"
        for subject, number in sorted(by_kind.values(), key=lambda each: (-each[1], str(each[0])))
    ]
    return (
        [f"its compiled variants differ in {', '.join(told[:5])}{', and more' if told[5:] else ''}"]
        if len(told) > 1
        else []
    )


def _wrapper_finding(context: Context, group: list[Change]) -> Finding:
    first, compiles = group[0], [change.compile for change in group]
    assert first.shared_wrapper
    wrapper = first.shared_wrapper
    refused = [compile for compile in compiles if compile.hit_limit]
    names = list(dict.fromkeys(str(context.history.name_of(compile)) for compile in compiles))
    evidence = Recompiles(
        first.failure.value,
        group,
        wrapper.function,
        context.compile_call(first.compile),
        context.site(None),
        is_at_limit=bool(refused),
        variants=len(group) + 1,
    )
    summary = f"several functions share the wrapper at {wrapper}, so Dynamo recompiled it for {', '.join(names[:3])}"
    summary += f" and {len(names) - 3} more" if names[3:] else ""
    if refused:
        summary += f", and hit the recompile limit at {context.history.name_of(refused[0])}"
    return finding_for(
        context,
        context.advise("recompile", evidence),
        nearest_of_user((*first.compile.callers, wrapper)) or wrapper,
        wrapper.function,
        summary,
        cause=f"the wrapper {wrapper.function}",
        compiles=compiles,
        count=len(group),
        seconds=total_seconds(compiles),
        eagerly=bool(refused),
    )


def _innermost(stack: Sequence[Place]) -> Place:
    return next((call for call in reversed(stack) if not is_standard(call.file)), stack[-1])


def _times(number: int) -> str:
    return "once" if number == 1 else f"{number} times"


def _as_the_user_knows_it(context: Context, change: Change, subject: GuardedValue) -> GuardedValue:
    """Undo the names that a decorator's wrapper, or the code after a graph break, has for the user's values."""
    started = change.compile.started
    function = context.history.function_of(change.compile)
    name = subject.name
    if function and is_torch((function.wrapper or function.place).file):
        name = re.sub(r"^fn(?=[.\[]|$)", "self", name)
    elif function and function.wrapper and "." in function.place.function:
        name = re.sub(r"^args\[0\](?=\.)", writers.receiver_of(context, change.compile) or "args[0]", name)
    if started and started.resume in context.history.resumes:
        line = context.history.resumes[started.resume].line
        name = re.sub(r"^___stack\d+", f"(a value computed on line {line})", name)
    return subject._replace(name=name)


def _what_changed(subject: GuardedValue, own: list[Change]) -> str:
    chain = [own[0].failure.old, *(change.failure.new for change in own)]
    for position, change in enumerate(own):  # What a refused or unexplained call had, a later failure may tell.
        chain[position] = chain[position] or change.failure.old
    values = [_shortened(value) for value in chain if value]
    distinct = [value for value, _ in itertools.groupby(values)]
    if subject == NO_REASON:
        return subject.name
    if subject.aspect == "placements":
        return f"the mesh, placements or shape of {subject.name} changed"
    if subject.aspect == "inference":
        if all(INFERENCE_MODE in facts for facts in (own[0].before, own[0].after)):
            return f"{subject.name} was an inference tensor in one call, and an ordinary tensor in another"
        return f"either inference mode changed, or {subject.name} was an inference tensor in only one of the calls"
    if subject.aspect == "condition":
        return f"a guard failed: {one_line(subject.name)}"
    if subject.aspect in ("identity", "type", "backend") and len(distinct) < 2:
        named = "".join(distinct)
        nouns = {
            "identity": f"a different {named or 'object'}",
            "type": f"of another class named {named}" if len(values) > 1 else "of another class",
        }
        how_often = " each time" if len(own) > 1 else ""
        return f"{subject.name} was {nouns.get(subject.aspect, 'a different object')}{how_often}"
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


def _also_changed(context: Context, own: list[Change]) -> list[str]:
    told = {(change.failure.old, change.failure.new) for change in own if change.failure.value.aspect in _SHAPE}
    others: dict[str, str] = {}
    for change in own:
        for subject, (old, new) in change.others.items():
            if not (subject.aspect in _SHAPE and (old, new) in told):
                how = f"from {one_line(old, 30)} to {one_line(new, 30)}" if old != new else "to another object"
                others.setdefault(str(subject.of_any_item), f"{_as_the_user_knows_it(context, change, subject)} {how}")
    more = f"; and {len(others) - 3} more" if len(others) > 3 else ""
    rest = "; ".join(list(others.values())[:3])
    return [f"also differs: {rest}{more}. That alone can cause a recompile"] if others else []
