"""Gathers what the page says of each function, and of each time that it was compiled."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import Any

from torchglass.diagnosis import timing
from torchglass.diagnosis.detectors import changes, errors
from torchglass.dump import events, outcome
from torchglass.dump.events import Place
from torchglass.dump.history import Compile, Function, History
from torchglass.dump.text import one_line
from torchglass.formats.files import is_torch
from torchglass.formats.guard_failures import parse_guard_failure
from torchglass.formats.guards import readable
from torchglass.formats.sources import plain
from torchglass.formats.stacks import nearest_of_user
from torchglass.report.listings import Listings, title_of
from torchglass.report.page import Blobs
from torchglass.rules.context import Context
from torchglass.rules.recompile import Change

OTHER = "other"
"""The id of the work that belongs to no recorded frame. A variant's id is otherwise its compile's number."""
_MOST_REASONS = 8


def id_of(compile: Compile) -> str:
    return str(compile.started.compile) if compile.started else OTHER


def start_of(history: History, compile: Compile) -> Place | None:
    """Return the line of the compiled code at which the frame begins."""
    if compile.started is None:
        return None
    function = history.functions[compile.started.function]
    home = function.wrapper or function.place
    resume = history.resumes.get(compile.started.resume) if compile.started.resume is not None else None
    return Place(home.file, resume.line if resume else home.line, home.function)


def _states(history: History) -> dict[str, str]:
    """Return for each id one of "compiled", "exported", "limit", "eager", "failed" and "unfinished"."""
    blamed = {id_of(compile) for compile, _ in errors.failures(history) if compile.started}
    return {id_of(compile): _state(compile, id_of(compile) in blamed) for compile in history.all_compiles}


def _state(compile: Compile, is_blamed: bool) -> str:
    finished = compile.finished
    if compile.hit_limit:
        return "limit"
    if finished and finished.error:
        return "failed" if is_blamed else "eager"
    if compile.is_export:
        return "exported"
    if compile.made_code or compile.started is None:
        return "compiled"
    return "eager" if finished else "unfinished"


class Variants:
    """Holds the page's entries for the functions and the variants of one process."""

    def __init__(self, context: Context, listings: Listings, blobs: Blobs) -> None:
        history = context.history
        self.entries: list[dict[str, Any]] = []
        self.functions = []
        self._history = history
        self._listings = listings
        self._blobs = blobs
        self.states = _states(history)
        self._labels = dict(_labels(history))
        self._changes = {id(change.compile): change for change in changes.changes(context)}
        self._failed_in = dict(_failed_in(history))
        for function in history.functions.values():
            self.functions.append(self._function(function))
        if history.other.artifacts:
            name = "torch.export" if history.other.is_export else "Outside any frame"
            self.entries.append(self._variant(history.other, name, "Program" if history.other.is_export else "Graphs"))
            self.functions.append({"name": name, "place": None, "variants": [OTHER]})

    def _function(self, function: Function) -> dict[str, Any]:
        name = function.place.function.rpartition("<locals>.")[2]
        first = len(self.entries)
        for piece, compiles in function.pieces.items():
            for position, compile in enumerate(compiles):
                entry = self._variant(compile, name, self._history.title(piece))
                # An older release does not say whose guard failed, which is plain only if there is one variant.
                earlier = {**({"": compiles[0]} if position == 1 else {}), **self._failed_in.get(id(compile), {})}
                change = self._changes.get(id(compile))
                entry["reasons"] = list(_reasons(compile, earlier, change))
                entry["change"] = change and _what_changed(change)
                nearest = change and change.nearest and change.nearest.started and id_of(change.nearest)
                entry["previous"] = nearest or (self.entries[-1]["id"] if position else None)
                self.entries.append(entry)
        ids = [entry["id"] for entry in self.entries[first:]]
        return {"name": name, "place": function.place, "wrapper": function.wrapper, "variants": ids}

    def _variant(self, compile: Compile, function: str, piece: str) -> dict[str, Any]:
        guards, absent = compile.of(events.Guards), outcome.absent_stages(compile, self._history.lacking)
        start = start_of(self._history, compile)
        assumed = errors.assumptions(self._history) if compile.is_export else ()
        return {
            "id": id_of(compile),
            "label": self._labels.get(id_of(compile), ""),
            "function": function,
            "piece": piece,
            "start": start,
            "backend": compile.backend,
            "state": self.states[id_of(compile)],
            "seconds": compile.seconds,
            "phases": timing.by_phase([compile]),
            "operations": compile.metric("graph_op_count"),
            "cache": _cache_result(compile),
            "replayed": outcome.was_replayed(compile),
            "notes": list(_notes(compile, self.states[id_of(compile)])),
            "absent": [f"{', '.join(map(title_of, names))}: {reason}." for reason, names in absent.items()],
            "breaks": [{"summary": one_line(cut.summary), "place": cut.place} for cut in compile.breaks],
            "reasons": [],
            "is_export": compile.is_export,
            "assumptions": [{"text": text, "place": nearest_of_user(stack)} for _, text, stack in assumed],
            "collectives": [operation for each in compile.of(events.Collectives) for operation in each.operations],
            "is_pytorchs": start is not None and is_torch(start.file),
            "listings": self._listings.of(compile),
            "guards": self._guards(guards[0]) if guards else None,
        }

    def _guards(self, event: events.Guards) -> int:
        rows = [(guard.kind, guard.text, guard.place, readable(guard.text)) for guard in event.guards]
        return self._blobs.add_json({"rows": rows, "places": event.places})


def _labels(history: History) -> Iterator[tuple[str, str]]:
    """Yield each id with Dynamo's label. Labels start again after `torch.compiler.reset()`, so repeats are numbered."""
    seen: Counter[str] = Counter()
    for compile in history.all_compiles:
        if compile.started:
            label = compile.started.label
            seen[label] += 1
            yield id_of(compile), label if seen[label] == 1 else f"{label}#{seen[label]}"


def _notes(compile: Compile, state: str) -> Iterator[str]:
    if state != "compiled" and compile.started and (why := outcome.why_no_code(compile)):
        yield why.rstrip(".") + "."
    for missing in compile.missing:
        yield f"Not recorded: {missing.what}: {missing.reason}"


def _failed_in(history: History) -> Iterator[tuple[int, dict[str, Compile]]]:
    """Yield each compile's `id` with the variants that its call could not use, by their labels at that time."""
    by_label: dict[str, Compile] = {}
    for compile in history.compiles.values():
        labels = (parse_guard_failure(reason).variant for reason in compile.reasons)
        yield id(compile), {label: by_label[label] for label in labels if label in by_label}
        by_label[compile.started.label if compile.started else ""] = compile


def _what_changed(change: Change) -> str | None:
    """Say what the call had in place of what the nearest variant needs, if the record has that."""
    subject, old, new = change.failure.value, change.failure.old, change.failure.new
    if not new or new == old or subject.aspect == "condition":
        return None
    return one_line(
        f"{subject} was {one_line(new, 80)} in this call" + (f", and not {one_line(old, 80)}" if old else "")
    )


def _reasons(compile: Compile, earlier: dict[str, Compile], change: Change | None) -> Iterator[dict[str, Any]]:
    """Yield the guard that this call failed in each of the latest variants. The nearest variant comes first."""
    nearest = change and change.guard.variant
    failures = sorted(map(parse_guard_failure, compile.reasons), key=lambda each: each.variant != nearest)
    for failure in failures[:_MOST_REASONS]:
        variant = earlier.get(failure.variant)
        position = changes.failed_guard(failure, variant) if variant else None
        yield {
            "variant": variant and id_of(variant),
            "label": failure.variant,
            "guard": None if position is None else position + 1,
            "text": one_line(plain(failure.text), 400),
            "place": failure.stack[-1] if failure.stack else variant and _place_of_guard(variant, position),
        }


def _place_of_guard(variant: Compile, position: int | None) -> Place | None:
    if position is None:
        return None
    guards = variant.of(events.Guards)[0]
    index = guards.guards[position].place if position < len(guards.guards) else None
    return guards.places[index] if index is not None and 0 <= index < len(guards.places) else None


def _cache_result(compile: Compile) -> dict[str, Any] | None:
    if not compile.lookups:
        return None
    # A hit in either cache saves the greater part of the work.
    states = {lookup.state for lookup in compile.lookups}
    state = next((state for state in ("hit", "miss") if state in states), "bypass")
    told = (f"{each.cache}: {each.state}" + (f" ({each.reason})" if each.reason else "") for each in compile.lookups)
    return {"state": state, "lookups": list(dict.fromkeys(told))}
