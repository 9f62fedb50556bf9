"""Given a wrong result, finds the first stage of the compiler that is wrong, and the first operation."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from torchglass.numerics.backend import Backend
from torchglass.numerics.replay.announcing import announcing, use_dense_gradient
from torchglass.numerics.replay.calls import Call, Function, Results
from torchglass.numerics.replay.comparator import EagerComparator
from torchglass.numerics.replay.divergence import Run, first_wrong
from torchglass.numerics.replay.replayable import Promise
from torchglass.numerics.replay.stepper import Slot
from torchglass.reproduction import graphs, stages
from torchglass.reproduction.graphs import Position
from torchglass.tensors import leaves, operators, tensors_in

if TYPE_CHECKING:
    from torchglass.numerics.replay.rebuild import Build

Stage = Literal["backend", "fake", "schema", "aot", "decomposition", "pass", "kernel", "inductor", "unknown"]


@dataclass
class Blame:
    stage: Stage
    position: Position | None = None
    """Of the first wrong operation, if it was found."""
    op: str | None = None
    by: stages.Pass | None = None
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
        left, graph = backend.left, call.graph
        self._module = graphs.lifted(left, graph.held, use_dense_gradient) if left else graph.module

    def blame(self) -> Blame:
        backend = self._backend
        if broken := _broken_promise(self._call):
            return broken
        if backend.left and self._is_wrong(self._call.replay(announcing(self._module)).results):
            return self._between(self.eager, announcing(self._module), Blame("backend"))
        return self._black_box() if backend.settings is None else self._inside_inductor()

    def _black_box(self) -> Blame:
        blame = Blame("aot" if self._backend.name.startswith("aot_eager") else "backend")
        held = self._call.graph.held
        if any(tensor.requires_grad for tensor in held.values()) or self._call.writes_to_held():
            return blame  # The compiled code would use those very tensors, and not our copies.
        return self._between(self.eager, lambda *args: self._backend.compiled(*args[: len(args) - len(held)]), blame)

    def _inside_inductor(self) -> Blame:
        graph, build = self._call.graph, functools.cache(self._build)
        # Nothing can check an index inside a new kernel, and its assert would end the program's use of the GPU.
        is_risky = graph.rounds_to_integers and any(device.type != "cpu" for device in graph.devices)
        found = stages.first_failing(
            lambda plan: build(plan).attempt(self._is_wrong(build(plan).results)), not is_risky
        )
        if found is None:
            return Blame("inductor" if self._backend.name == "inductor" else "backend")
        wrong = build(found.wrong)
        if found.stage != "kernel":
            right = Run.of(self._call, build(found.right).function) if found.right else self.eager
            return self._between(right, wrong.function, Blame(found.stage, by=found.by))
        self.slot = next(self._wrong_slots(wrong.results))
        blame = Blame("kernel", wrong=Run.of(self._call, wrong.function))
        if found.lowering:
            blame.op, blame.position = found.lowering
        return blame

    def _build(self, plan: stages.Plan) -> Build:
        # Not at the top: recording can begin while Inductor is half imported, and many programs never need it.
        from torchglass.numerics.replay.rebuild import Build

        return Build(plan, self._call, self._module, self._backend.settings or {})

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
    """Return the first custom operator whose schema or fake implementation misled the compiler."""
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
