"""Turns parts of tapes into the operations and the inputs of a script."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping

from torch import Tensor

from torchglass import tensors
from torchglass.dump.text import one_line
from torchglass.formats.stacks import nearest_of_user, parse_stack
from torchglass.numerics.replay.stepper import Slot
from torchglass.numerics.replay.tape import Kernels, Step, Value, ancestors
from torchglass.reproduction import syntax
from torchglass.reproduction.inputs import Loaded
from torchglass.reproduction.operations import Name, Operation
from torchglass.reproduction.script import Script
from torchglass.tensors import operators


class Transcript:
    """Collects the inputs that the functions of one script share."""

    def __init__(self, describe: Callable[[Slot], str]) -> None:
        self._describe = describe
        self.kernels: list[str] = []
        """The source of each module that the operations call as `kernels(number, ...)`."""
        self.replaced: set[str] = set()
        """The operations that are random or not PyTorch's own, whose results are loaded instead."""
        self.saved: dict[str, Tensor] = {}
        self.inputs: dict[str, Loaded] = {}

    def function(self, name: str, results: list[Value], marks: Mapping[Step, str] = {}) -> Script:
        """Return a script without inputs that computes these values, and returns the first."""
        values = ancestors(results, within=lambda step: step.writes_only if step.is_opaque else step.reads)
        # Two tapes number their constants alike.
        constants = {each.variable: f"{name}_{each.variable}" for each in values if not (each.step or each.slot)}
        for value in (value for value in values if value.step is None):
            remark = one_line(self._describe(value.slot)) if value.slot else ""
            self.load(constants.get(value.variable, value.variable), value.saved, remark)
        operations = []
        for step in dict.fromkeys(value.step for value in values if value.step):
            site, is_backward = step.position.site, step.position.backward
            origin = syntax.origin(nearest_of_user(parse_stack(site.traceback if site else "")), is_backward)
            own = self._stand_in(step, name) if step.is_opaque else [self._call(step)]
            operations += [each.but(origin=origin, remark=marks.get(step, "")) for each in own]
        return Script(tuple(operations), {}, (results[0].variable,), name=name).renamed(constants)

    def load(self, name: str, tensor: Tensor | None, remark: str = "") -> Name:
        assert tensor is not None
        self.saved[name], self.inputs[name] = tensor, Loaded.like(tensor, remark=remark)
        return Name(name)

    def _stand_in(self, step: Step, function: str) -> Iterator[Operation]:
        self.replaced.add(operators.name_of(step.op))
        for value in step.results:
            loaded = self.load(f"{function}_{step.number}_{value.variable}", value.saved)
            if value in step.writes:
                yield Operation("_", "{}.copy_({})", (Name(value.variable), loaded), syntax="statement")
            else:
                yield Operation(value.variable, "{}", (loaded,), syntax="expression")

    def _call(self, step: Step) -> Operation:
        args, kwargs = tensors.mapped(Value, lambda each: Name(each.variable), (step.args, step.kwargs))
        names = [leaf.variable if isinstance(leaf, Value) else "_" for leaf in tensors.leaves(step.returns)]
        target = f"[{', '.join(names)}]" if isinstance(step.returns, list | tuple) else names[0]
        if isinstance(step.op, Kernels):
            self.kernels.append(step.op.source)
            return Operation(target, "kernels", (len(self.kernels) - 1, *args), kwargs)
        return Operation(target, f"{'' if step.op.namespace == 'aten' else 'torch.ops.'}{step.op}", args, kwargs)


def in_isolation(step: Step, operands: Iterable[Tensor]) -> list[Value]:
    """Return the results of a step that is cut off from the steps before it, and given these operands."""
    given, alone = iter(operands), dataclasses.replace(step)
    loaded: dict[Value, Value] = {}

    def load(value: Value) -> Value:
        return loaded.setdefault(value, dataclasses.replace(value, step=None, saved=next(given)))

    alone.args, alone.kwargs = tensors.mapped(Value, load, (step.args, step.kwargs))
    alone.reads = list(loaded.values())
    return [dataclasses.replace(value, step=alone) for value in step.results]
