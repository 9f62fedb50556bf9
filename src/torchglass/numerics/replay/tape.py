"""Records a replay as a flat list of ATen operations, forward and backward."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from torchglass import tensors
from torchglass.numerics.replay.stepper import Slot, Stepper
from torchglass.reproduction.graphs import Position
from torchglass.tensors import operators, tensors_in


@dataclass(eq=False)
class Value:
    """A tensor between one write and the next. The tape keeps no elements, except those that it cannot compute."""

    variable: str
    shape: torch.Size
    dtype: torch.dtype
    step: Step | None = None
    """None for what came from outside."""
    slot: Slot | None = None
    """For what the graph was given."""
    saved: Tensor | None = None
    note: Any = None
    """What the tape's `annotate` made of the tensor."""


@dataclass(eq=False)
class Step:
    number: int
    op: Any
    args: Any
    """With a `Value` for each tensor, like `kwargs`."""
    kwargs: Any
    position: Position
    reads: list[Value]
    """The operands, and the latest writes to their memory."""
    is_opaque: bool = False
    """Whether a script could not repeat it, so that its results are saved."""
    returns: Any = None
    writes: list[Value] = field(default_factory=list)

    @property
    def operands(self) -> list[Value]:
        return values_in((self.args, self.kwargs))

    @property
    def writes_only(self) -> list[Value]:
        """List those of `reads` that it writes to."""
        return [value for value in self.reads if any(value.variable == each.variable for each in self.writes)]

    @property
    def results(self) -> list[Value]:
        return list(dict.fromkeys([*values_in(self.returns), *self.writes]))


@dataclass(eq=False)
class Kernels:
    """A module that Inductor generated, as one operation. It takes the module's inputs, and its constants by name."""

    source: str
    run: Callable[[list[Any]], Any]
    namespace = "inductor"
    __name__ = "kernels"

    def __call__(self, *inputs: Any, **constants: Tensor) -> Any:
        return self.run(list(inputs))


@dataclass
class _Memory:
    views: dict[tuple[object, ...], Value] = field(default_factory=dict)
    last_write: Value | None = None


def values_in(tree: object) -> list[Value]:
    return [leaf for leaf in tensors.leaves(tree) if isinstance(leaf, Value)]


def ancestors(
    values: Iterable[Value],
    stop: Callable[[Value], bool] = lambda value: False,
    within: Callable[[Step], list[Value]] = lambda step: step.reads,
) -> list[Value]:
    """List these values and all that they are computed from, in order, short of those that `stop` accepts."""
    found: set[Value] = set()
    queue = list(values)
    while queue:
        if (value := queue.pop()) not in found and not stop(value):
            found.add(value)
            queue += within(value.step) if value.step else ()
    return sorted(found, key=lambda value: (value.step.number if value.step else -1, value.variable))


class Tape(Stepper):
    """A tensor is known by its memory and layout: autograd hands back saved tensors as new objects."""

    def __init__(self, annotate: Callable[[Tensor], object] = lambda tensor: None) -> None:
        super().__init__()
        self.inputs: dict[Slot, Value] = {}
        self._annotate = annotate
        self._memory: weakref.WeakKeyDictionary[torch.UntypedStorage, _Memory] = weakref.WeakKeyDictionary()
        self._steps = 0
        self._variables = 0

    def admit(self, slot: Slot, tensor: Tensor) -> None:
        value = self.inputs[slot] = self._value(tensor, f"{slot.kind}_{slot.number}")
        value.slot = value.slot or slot

    def step(self, op: Any, args: Any, kwargs: Any) -> Any:
        step = self._begin(op, args, kwargs)
        step.is_opaque = not (operators.is_built_in(op) or isinstance(op, Kernels)) or operators.draws(op, args, kwargs)
        changed = [(tensor, self._value(tensor).variable) for tensor in operators.written(op, args, kwargs)]
        result = super().step(op, args, kwargs)
        made = {id(tensor): self._define(tensor, step, variable) for tensor, variable in changed}
        step.writes = list(made.values())
        for tensor, _ in changed:
            self._memory[tensor.untyped_storage()].last_write = made[id(tensor)]
        if operators.name_of(op) not in ("detach", "alias"):  # Autograd makes many, and the tape has their values.
            step.returns = tensors.mapped(Tensor, lambda each: made.get(id(each)) or self._define(each, step), result)
        return result

    def sources(self, tensor: Tensor) -> list[Value]:
        """Return the tensor's value, and the latest write to its memory."""
        value = self._value(tensor)
        last = self._memory[tensor.untyped_storage()].last_write
        return [value] if last is None or last is value else [value, last]

    def _begin(self, op: Any, args: Any, kwargs: Any) -> Step:
        reads = [value for tensor in tensors_in((args, kwargs)) for value in self.sources(tensor)]
        args, kwargs = tensors.mapped(Tensor, self._value, (args, kwargs))
        return self._step(op, args, kwargs, reads)

    def _step(self, op: Any, args: Any, kwargs: Any, reads: list[Value]) -> Step:
        self._steps += 1
        return Step(self._steps, op, args, kwargs, self.position, reads)

    def _value(self, tensor: Tensor, variable: str | None = None) -> Value:
        views = self._memory.setdefault(tensor.untyped_storage(), _Memory()).views
        if value := views.get(_layout(tensor)):
            return value
        if relative := next((value for value in views.values() if value.dtype == tensor.dtype), None):
            geometry = list(tensor.shape), list(tensor.stride()), tensor.storage_offset()
            step = self._step(torch.ops.aten.as_strided.default, (relative, *geometry), {}, [relative])
            step.returns = value = self._define(tensor, step, variable)
            return value
        value = self._define(tensor, None, variable)
        value.saved = tensors.copy_of_storage(tensor)
        return value

    def _define(self, tensor: Tensor, step: Step | None, variable: str | None = None) -> Value:
        self._variables += 1
        stem = operators.name_of(step.op).strip("_") if step else "constant"
        value = Value(variable or f"{stem}_{self._variables}", tensor.shape, tensor.dtype, step)
        value.note = self._annotate(tensor)
        if step and step.is_opaque:
            value.saved = tensors.copy_of_storage(tensor)
        self._memory.setdefault(tensor.untyped_storage(), _Memory()).views[_layout(tensor)] = value
        return value


def _layout(tensor: Tensor) -> tuple[object, ...]:
    return tensor.dtype, tensor.shape, tensor.stride(), tensor.storage_offset(), tensor.is_conj(), tensor.is_neg()
