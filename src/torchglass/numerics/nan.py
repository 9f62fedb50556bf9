"""The check `nan`: looks at each call's results, and replays the call only if one is not finite."""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from torchglass import tensors
from torchglass.dump import checks
from torchglass.numerics import reproducers, to_events
from torchglass.numerics.checked_graph import CheckedGraph
from torchglass.numerics.eager import NO_BACKWARD, EagerCheck
from torchglass.numerics.replay.calls import Call, Results
from torchglass.numerics.replay.comparator import EagerComparator
from torchglass.numerics.replay.nonfinite import NonFiniteTracer, Origin, Rank
from torchglass.numerics.replay.stepper import Slot
from torchglass.numerics.replay.tape import Value
from torchglass.reproduction.graphs import Position
from torchglass.tensors.operators import Unavailable, Unsafe

PATIENCE = 8
"""How many hits in a row are replayed in search of another origin. After that, each gap is twice the last."""
MOST_CHANGES = 32
"""How often a change in the number of infinities is replayed: a harmless mask may be hiding a new one."""
MOST_ORIGINS = 3
"""For one call. When training diverges, everything overflows at once."""
_OTHER_VALUES = (
    "The replay gave {} where the compiled code gave {}: the two round differently, so this may not be the only cause."
)
_OTHER_NUMBERS = "The replay drew other random numbers than the compiled code, so its values are not the call's own."
_STOOD_IN = "The backward of the custom operator `{}` was not run again: the replay took ones for its finite results."
_AS_LEFT = (
    "{} is too large to copy for every call. The replay began with it as the call left it, and gave the same results."
)
_ZEROS = "An output that the loss does not use is given a gradient of zeros by compiled code, and not by eager."

_Kinds = dict[Slot, dict[str, int]]
"""For each result, how many elements it has of each kind that is not finite."""


@dataclass
class NonFiniteSpread:
    """What the graphs of a process know of each other's findings. A NaN spreads, and only its origin is news."""

    ongoing: dict[Hashable, int] = field(default_factory=dict)
    """For each graph and direction whose latest run was not finite, the finding."""
    lasting: int | None = None
    """The first finding that may have got into the model's state, by way of a gradient or a buffer."""

    def source(self, is_state: bool) -> int | None:
        """Return the finding that presumably explains what has come in from outside a graph."""
        return next(iter(self.ongoing.values()), self.lasting if is_state else None)


@dataclass
class _Streak:
    """The hits of one graph that look alike: the same kinds of value in the same results."""

    hits: int = 0
    findings: Sequence[int] = ()
    """The gravest first."""
    is_origin: bool = False
    kinds: _Kinds = field(default_factory=dict)
    """Of the latest hit."""
    changes: int = 0

    def add(self, kinds: _Kinds) -> bool:
        """Say whether this hit is to be replayed."""
        has_changed = kinds != self.kinds and not any(tensors.NAN in each for each in kinds.values())
        self.hits, self.changes, self.kinds = self.hits + 1, self.changes + has_changed, kinds
        is_news = (has_changed and self.changes <= MOST_CHANGES) or (self.is_origin and self.hits <= PATIENCE)
        return is_news or self.hits.bit_count() == 1


class NanCheck:
    def __init__(self, checked: CheckedGraph, spread: NonFiniteSpread, eager: EagerCheck) -> None:
        self._checked = checked
        self._spread = spread
        self._eager = eager
        self._streaks: dict[bool, dict[Hashable, _Streak]] = {False: {}, True: {}}
        """By whether they are the backward's. A run that is sound ends all but the harmless."""
        self.needs_copies = False
        """Whether a hit could not be replayed, so that later calls copy what they need, whatever it takes."""

    def forward(self, call: Call, results: Results) -> bool:
        """Say whether there is anything wrong with them."""
        kinds = {slot: found for slot, tensor in results.items() if (found := tensors.nonfinite(tensor))}
        # An input counts only for what this call has written into it.
        kinds = {slot: found for slot, found in kinds.items() if slot.kind == "output" or found != call.had(slot)}
        return self._screen(call, {slot: results[slot] for slot in kinds}, kinds, backward=False)

    def backward(self, call: Call, hits: Results) -> None:
        self._screen(call, hits, {slot: tensors.nonfinite(tensor) for slot, tensor in hits.items()}, backward=True)

    def _screen(self, call: Call, hits: Results, kinds: _Kinds, backward: bool) -> bool:
        streak, streaks = _Streak(), self._streaks[backward]
        if hits:
            streak = streaks.setdefault(frozenset((slot, kind) for slot in kinds for kind in kinds[slot]), streak)
            if streak.add(kinds):
                streak.findings, streak.is_origin = self._explain(call, hits)
        if not streak.findings:
            if self._spread.ongoing.pop((self._checked.compile, backward), None) is not None:
                self._streaks[backward] = {key: each for key, each in streaks.items() if not each.findings}
            return False
        for finding in streak.findings:
            self._checked.writer.count(finding)
        self._spread.ongoing[self._checked.compile, backward] = streak.findings[0]
        if self._spread.lasting is None and any(slot.kind != "output" or hits[slot].requires_grad for slot in hits):
            self._spread.lasting = streak.findings[0]
        return True

    def _explain(self, call: Call, hits: Results) -> tuple[list[int], bool]:
        """Return the findings, which are none if all is harmless, and whether the first begins in this graph."""
        try:
            return self._trace(call, hits)
        except Unavailable as reason:
            self.needs_copies = True
            return [self._untraced(call, hits, str(reason))], False
        except Unsafe as reason:
            return [self._untraced(call, hits, str(reason))], False

    def _trace(self, call: Call, hits: Results) -> tuple[list[int], bool]:
        comparator = EagerComparator(call)
        guesses = tuple(_AS_LEFT.format(call.graph.describe(slot)) for slot in call.written)[:1]
        if guesses and comparator.differences(call.written | hits):
            name = call.graph.describe(next(iter(call.written)))
            raise Unavailable(f"the graph overwrites {name}, which is too large to copy for every call")
        draws_others = self._eager.why_incomparable(call, comparator) is not None
        # What a custom operator made of a NaN that eager does not pass to it says nothing about the operator.
        passed = {slot: each for slot, each in call.operands.items() if slot in comparator.eager.results}
        unshared = {
            slot: each for slot, each in passed.items() if _kinds(each) and not _kinds(comparator.eager.results[slot])
        }
        for attempt, remarks in () if unshared else _attempts(call, draws_others):
            tracer = NonFiniteTracer()
            replay = attempt.replay(stepper=tracer)
            results = replay.results
            found = tracer.explain((slot, results[slot]) for slot in hits if slot in results)
            if harmful := _worth_telling(found):
                findings = []
                for slot, origin in harmful:
                    said: tuple[str, ...] = (_STOOD_IN.format(replay.unknown[slot]),) if slot in replay.unknown else ()
                    said = guesses + remarks + said or _discrepancy(hits[slot], results[slot])
                    findings.append(self._report(call, hits[slot], slot, origin, said, tracer.sources(results[slot])))
                return list(dict.fromkeys(findings)), harmful[0][1].lineage[0].came_in is None
            if found and all(_kinds(hits[each]) <= _kinds(results.get(each)) for each in hits):
                return [], False
        if custom := next((name for slot, name in comparator.eager.unknown.items() if slot in hits), None):
            return [self._untraced(call, hits, NO_BACKWARD.format(custom), comparator.eager.stood_in)], False
        hits = unshared or hits
        if draws_others:
            return [self._untraced(call, hits, "it did not appear again with eager's random numbers")], False
        if not self._eager.has_reported:
            slot = max(hits, key=lambda each: len(_kinds(hits[each]) - _kinds(comparator.eager.results.get(each))))
            if not (differences := comparator.differences({slot: hits[slot]})):
                return [self._untraced(call, hits, "it is so near the limit that eager's rounding avoids it")], False
            self._eager.report(call, comparator, differences, hits)
        return [self._checked.writer.id_of(self._checked.compile)[0]], False

    def _report(
        self, call: Call, hit: Any, slot: Slot, origin: Origin, remarks: tuple[str, ...], sources: list[Value]
    ) -> int:
        origins = origin.lineage
        chain = tuple(_link(call, each) for each in origins)
        first = chain[0].operation
        key: Hashable = first.stack, first.name, first.backward, chain[0].came_in
        follows = None
        if chain[0].came_in and not self._checked.writer.knows(key):
            follows = self._spread.source(chain[0].is_state)
        id, is_new = self._checked.writer.id_of(key if follows is None else (key, "follows"))
        if is_new:
            event = dataclasses.replace(self._event(id, call, slot, hit, chain), remarks=remarks, follows=follows)
            reproducer = None
            if follows is None:
                reproducer = self._checked.attempt(
                    "given no reproducer", lambda: reproducers.of_origin(event, call.graph, origins, sources)
                )
            self._checked.writer.report(event, reproducer)
        return id

    def _untraced(self, call: Call, hits: Results, reason: str, suspect: Position | None = None) -> int:
        id, is_new = self._checked.writer.id_of((self._checked.compile, reason))
        if is_new:
            slot, hit = next(iter(hits.items()))
            operation = to_events.operation(suspect or Position(call.graph.site(slot), slot.kind == "input_gradient"))
            event = self._event(id, call, slot, hit, (checks.Link(next(iter(tensors.nonfinite(hit))), operation),))
            self._checked.writer.report(
                dataclasses.replace(event, untraced=reason, follows=self._spread.source(False)), None
            )
        return id

    def _event(self, id: int, call: Call, slot: Slot, hit: Any, chain: tuple[checks.Link, ...]) -> checks.NonFinite:
        checked, summary = self._checked, to_events.tensor(tensors.summarise(hit))
        return checks.NonFinite(
            checked.compile, id, checked.graph, call.number, call.graph.describe(slot), summary, chain
        )


def _attempts(call: Call, draws_others: bool) -> Iterator[tuple[Call, tuple[str, ...]]]:
    """Yield ways to make the call again, the most faithful first."""
    yield call, (_OTHER_NUMBERS,) if draws_others else ()
    if call.tangents:
        yield call.with_zeros_for_unused(), (_ZEROS,)
    for seed in range(PATIENCE if draws_others else 0):
        yield call.with_seed(seed), (_OTHER_NUMBERS,)


def _kinds(tensor: Any) -> set[str]:
    return set() if tensor is None else set(tensors.nonfinite(tensor))


def _worth_telling(found: list[tuple[Slot, Origin]]) -> list[tuple[Slot, Origin]]:
    """Return the gravest origin that is no mere mask, and then other lines that are at fault by themselves."""
    by_position: dict[Position, tuple[Slot, Origin]] = {}
    for slot, origin in found:
        first = origin.lineage[0]
        if origin.rank is not Rank.MASK and not (by_position and first.came_in):
            by_position.setdefault(first.position, (slot, origin))
    return list(by_position.values())[:MOST_ORIGINS]


def _discrepancy(hit: Any, replayed: Any) -> tuple[str, ...]:
    if _kinds(hit) <= _kinds(replayed):
        return ()
    return (_OTHER_VALUES.format(*(" and ".join(tensors.nonfinite(each)) for each in (replayed, hit))),)


def _link(call: Call, origin: Origin) -> checks.Link:
    slot, is_mask = origin.came_in, origin.rank is Rank.MASK
    position = Position(call.graph.site(slot), origin.position.backward) if slot else origin.position
    operation = to_events.operation(position, origin.op or None, origin.operands)
    if slot is None:
        return checks.Link(origin.value, operation, is_mask=is_mask)
    return checks.Link(origin.value, operation, call.graph.describe(slot), is_mask, call.is_state(slot))
