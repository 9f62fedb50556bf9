"""The check `eager`: compares what compiled code returns with the graph as it was captured."""

from __future__ import annotations

from torchglass.dump import checks
from torchglass.numerics import reproducers, to_events
from torchglass.numerics.backend import Backend
from torchglass.numerics.checked_graph import CheckedGraph
from torchglass.numerics.replay import randomness
from torchglass.numerics.replay.bisection import Blame, StageBisector
from torchglass.numerics.replay.calls import Call, Results
from torchglass.numerics.replay.comparator import EagerComparator, WrongResult
from torchglass.numerics.replay.stepper import Slot
from torchglass.reproduction.graphs import Position
from torchglass.reproduction.state import are_same

_NOT_COMPARED = "not compared with eager"
_OWN_NUMBERS = "it draws random numbers, and {} draws other ones than eager does"
_OTHER_THREAD = _OWN_NUMBERS.format("the compiled code") + ", or another thread drew some during the call"
NO_BACKWARD = "the backward of the custom operator `{}` is the program's own code, which must not run twice"
_FALLBACK = ". Set `torch._inductor.config.fallback_random = True` to compare it"


class EagerCheck:
    """Compares calls with eager until a graph's first mismatch, and explains a NaN that only compiled code has."""

    def __init__(self, checked: CheckedGraph, wanted: tuple[str, ...]) -> None:
        self.backend: Backend
        self.is_on = "eager" in wanted
        self.has_reported = False
        self._checked = checked
        self._wanted = wanted

    def compare(self, call: Call, results: Results) -> None:
        if not results:
            return
        comparator = EagerComparator(call)
        if reason := self.why_incomparable(call, comparator):
            self.is_on = reason == _OTHER_THREAD
            self._checked.note(f"{_NOT_COMPARED} in every call" if self.is_on else _NOT_COMPARED, reason)
            return
        if name := next((name for slot, name in comparator.eager.unknown.items() if slot in results), None):
            self._checked.note(f"{_NOT_COMPARED} in all its gradients", NO_BACKWARD.format(name))
        if differences := comparator.differences(results):
            self.report(call, comparator, differences, results)
        elif comparator.baseline.doubt:
            self._checked.note(f"{_NOT_COMPARED} in every call", comparator.baseline.doubt)

    def why_incomparable(self, call: Call, comparator: EagerComparator) -> str | None:
        if are_same(comparator.eager.after, call.before):
            return None
        if self.backend.settings is not None and not self.backend.settings["fallback_random"]:
            return _OWN_NUMBERS.format("Inductor") + _FALLBACK
        if are_same(comparator.eager.after, call.after):
            return None
        return _OWN_NUMBERS.format("the compiled code") if randomness.is_only_thread() else _OTHER_THREAD

    def report(
        self, call: Call, comparator: EagerComparator, differences: dict[Slot, WrongResult], results: Results
    ) -> None:
        self.is_on = False
        checked, bisector = self._checked, StageBisector(call, self.backend, comparator, list(differences))
        blame = checked.attempt("not searched for the stage that is wrong", bisector.blame) or Blame("unknown")
        slot, difference = bisector.slot, differences[bisector.slot]
        if blame.is_random:
            checked.note(_NOT_COMPARED, _OWN_NUMBERS.format("the compiled code"))
            return
        self.has_reported = True
        added = difference.actual.nonfinite.keys() - difference.expected.nonfinite.keys()
        position = blame.position or Position(call.graph.site(slot), slot.kind == "input_gradient")
        event = checks.Mismatch(
            checked.compile,
            checked.graph,
            call.number,
            checks=tuple(check for check in self._wanted if check == "eager" or added),
            result=call.graph.describe(slot),
            expected=to_events.tensor(difference.expected),
            actual=to_events.tensor(difference.actual),
            stage=blame.stage,
            backend=self.backend.name,
            operation=to_events.operation(position, blame.op),
            located=blame.position is not None,
            largest=difference.error.largest,
            relative=difference.error.relative,
            honest=difference.error.honest,
            group=blame.by.group if blame.by else None,
            pass_name=blame.by.name if blame.by else None,
            pass_function=blame.by.function if blame.by else None,
            remarks=(blame.evidence,) if blame.evidence else (),
        )
        reproducer = checked.attempt(
            "given no reproducer",
            lambda: reproducers.of_mismatch(event, call.graph, bisector.eager, blame, difference, results),
        )
        checked.writer.report(event, reproducer)
