"""Given a wrong result, finds the first stage of the compiler that is wrong, and the first operation."""

from __future__ import annotations

import bisect
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from torchglass.numerics.backend import Backend
from torchglass.numerics.replay import graphs
from torchglass.numerics.replay.calls import Call, Function, Results
from torchglass.numerics.replay.divergence import Run, first_wrong
from torchglass.numerics.replay.replayable import Promise
from torchglass.numerics.replay.rounding import EagerComparator
from torchglass.numerics.replay.stepper import Position, Slot
from torchglass.tensors import leaves, operators, tensors_in

if TYPE_CHECKING:
    from torchglass.numerics.replay.rebuild import Build, Pass

Stage = Literal["backend", "fake", "schema", "aot", "decomposition", "pass", "kernel", "inductor", "unknown"]


@dataclass
class Blame:
    stage: Stage
    position: Position | None = None
    """Of the first wrong operation, if it was found."""
    op: str | None = None
    by: Pass | None = None
    evidence: str | None = None
    wrong: Run | None = None
    """The stage's run."""
    is_random: bool = False
    """Whether the first wrong operation draws random numbers, in which case it need not be wrong at all."""


class StageBisector:
    """Searches for the stage that made a call wrong. Only Inductor compiles again: a backend may count its calls."""

    def __init__(self, call: Call, backend: Backend, comparator: EagerComparator, slots: list[Slot]) -> None:
        self.eager = Run.of(call)
        self.slot = slots[0]
        """The result that is followed. In the end, it is the one that is wrong first."""
        self._call, self._backend, self._comparator, self._slots = call, backend, comparator, slots
        self._module = graphs.lifted(backend.left, call.graph.held) if backend.left else call.graph.module

    def blame(self) -> Blame:
        backend = self._backend
        if broken := _broken_promise(self._call):
            return broken
        if backend.left and self._is_wrong(self._call.replay(graphs.announcing(self._module)).results):
            return self._between(self.eager, graphs.announcing(self._module), Blame("backend"))
        return self._black_box() if backend.settings is None else self._inside_inductor()

    def _black_box(self) -> Blame:
        blame = Blame("aot" if self._backend.name.startswith("aot_eager") else "backend")
        held = self._call.graph.held
        if any(tensor.requires_grad for tensor in held.values()) or self._call.writes_to_held():
            return blame  # The compiled code would use those very tensors, and not our copies.
        return self._between(self.eager, lambda *args: self._backend.compiled(*args[: len(args) - len(held)]), blame)

    def _inside_inductor(self) -> Blame:
        whole = self._build()
        if self._is_wrong(whole.results):
            return self._among_passes(whole)
        graph = self._call.graph
        if graph.rounds_to_integers and any(device.type != "cpu" for device in graph.devices):
            # Nothing can check an index inside a new kernel, and its assert would end the program's use of the GPU.
            return Blame("inductor" if self._backend.name == "inductor" else "backend")
        whole = self._build(lowerings=float("inf"))
        if self._is_wrong(whole.results):
            return self._among_lowerings(whole)
        return Blame("inductor" if self._backend.name == "inductor" else "backend")

    def _among_passes(self, whole: Build) -> Blame:
        counts = [0, *(number for number, step in enumerate(whole.passes, 1) if step.changed)]
        index, build = self._first_wrong(counts, lambda count: self._build(passes=count), whole)
        if index > 0:
            right = Run.of(self._call, build(index - 1).function)
            return self._between(right, build(index).function, Blame("pass", by=whole.passes[counts[index] - 1]))
        plain = self._build(passes=0, decompose=False)
        if self._is_wrong(plain.results):
            return self._between(self.eager, plain.function, Blame("aot"))
        return self._between(Run.of(self._call, plain.function), build(0).function, Blame("decomposition"))

    def _among_lowerings(self, whole: Build) -> Blame:
        counts = range(len(whole.lowerings) + 1)
        index, build = self._first_wrong(counts, lambda count: self._build(lowerings=count), whole)
        self.slot = next(self._wrong_slots(build(index).results))
        blame = Blame("kernel", wrong=Run.of(self._call, build(index).function))
        if index > 0:
            blame.position, blame.op = whole.lowerings[index - 1].position, whole.lowerings[index - 1].op
        return blame

    def _first_wrong(
        self, counts: Sequence[int], make: Callable[[int], Build], whole: Build
    ) -> tuple[int, Callable[[int], Build]]:
        """Bisects, knowing that the last count gives `whole`. Also returns what gives the build for an index."""
        last = len(counts) - 1
        build = functools.cache(lambda index: whole if index == last else make(counts[index]))
        return bisect.bisect_left(range(last), True, key=lambda index: self._is_wrong(build(index).results)), build

    def _build(self, **plan: Any) -> Build:
        # Not at the top: recording can begin while Inductor is half imported, and many programs never need it.
        from torchglass.numerics.replay.rebuild import Build

        return Build(**plan).run(self._call, self._module, self._backend.settings or {})

    def _is_wrong(self, results: Results) -> bool:
        return any(self._wrong_slots(results))

    def _wrong_slots(self, results: Results) -> Iterator[Slot]:
        for slot in self._slots:
            is_dropped = slot not in results and slot in self.eager.results
            if is_dropped or (slot in results and self._comparator.differences({slot: results[slot]})):
                yield slot

    def _between(self, right: Run, function: Function, blame: Blame) -> Blame:
        wrong = Run.of(self._call, function)
        if slots := list(self._wrong_slots(wrong.results)):
            divergences = {slot: divergence for slot in slots if (divergence := first_wrong(right, wrong, slot))}
            self.slot, blame.wrong = min(divergences, key=lambda slot: divergences[slot].time, default=slots[0]), wrong
            if divergence := divergences.get(self.slot):
                blame.position = divergence.position
                if step := divergence.step:
                    blame.op = operators.name_of(step.op)
                    blame.is_random = step.is_opaque and operators.has_tag(step.op, "nondeterministic_seeded")
        return blame


def _broken_promise(call: Call) -> Blame | None:
    """The first custom operator whose schema or fake implementation misled the compiler."""
    for real in call.log.calls:
        packet, name = operators.packet_of(real.op), operators.name_of(real.op)
        if packet not in call.graph.promises:  # It is another graph's.
            continue
        position, operands = Position(call.graph.site_of_operator(packet), backward=False), tensors_in(real.arguments)
        declared = set(map(id, operators.written(real.op, (), real.arguments)))
        if any(id(operands[index]) not in declared for index in real.written):
            return Blame("schema", position, name, evidence="It writes to an argument without declaring it.")
        broken = [_unkept(promised, real.result) for promised in call.graph.promises[packet]]
        if all(broken):
            return Blame("fake", position, name, evidence=broken[0])
    return None


def _unkept(promised: Any, result: Any) -> str | None:
    promises = (each for each in leaves(promised) if isinstance(each, Promise))
    for promise, tensor in zip(promises, tensors_in(result), strict=False):
        if not promise.is_kept_by(tensor):
            returned = f"{tensor.dtype} {list(tensor.shape)}"
            return f"It promises {promise.dtype} {promise.sizes}, and the operator returns {returned}."
    return None
