"""One call of a graph, kept so that it can be made again on copies."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from torchglass.dynamo.numerics import isolation, tensors
from torchglass.dynamo.numerics.captured import Captured
from torchglass.dynamo.numerics.isolation import Ambience
from torchglass.dynamo.numerics.operators import Unsafe
from torchglass.dynamo.numerics.stepper import Slot, Stepper

Results = dict[Slot, Tensor]
Function = Callable[..., Sequence[Any]]
"""It takes a graph's inputs, and then the tensors that the graph holds."""

_PLAIN = (Tensor, torch.nn.Parameter)
_SCALARS = (bool, int, float, complex, str, type(None))


class Overwritten(Exception):
    """The program has changed an input since the call. The message names it."""


class Call:
    """Made just before the compiled graph runs. Unless `copy_all` is set, it copies only what the graph overwrites."""

    def __init__(self, graph: Captured, args: Sequence[Any], number: int, *, copy_all: bool) -> None:
        inputs = [*args, *graph.held.values()]
        _require_plain(inputs)
        self.graph = graph
        self.number = number
        self.before = self.after = Ambience.now(graph.devices)
        self.tangents: Results = {}
        """The gradients that came in for the results, once the backward has run."""
        self._inputs = [_remembered(value) for value in inputs]
        self._is_leaf = {index: value.is_leaf for index, value in enumerate(inputs) if _needs_grad(value)}
        self._versions = {index: _version(value) for index, value in enumerate(inputs) if isinstance(value, Tensor)}
        self.mutable = sorted(self._versions if copy_all else graph.mutated(inputs))
        """The inputs that count as results."""
        self._keep(self.mutable)

    def keep_inputs(self) -> None:
        """Copy those that are not copied yet. Raises `Overwritten` if it is too late."""
        for index, version in self._versions.items():
            if _version(self._inputs[index]) != version:
                raise Overwritten(self.graph.describe(Slot("input", index)))
        if self._versions:
            self._keep(list(self._versions))

    def _keep(self, indices: list[int]) -> None:
        for index, kept in zip(indices, tensors.copies([self._inputs[index] for index in indices]), strict=True):
            self._inputs[index] = kept
            del self._versions[index]

    def writes_to_held(self) -> bool:
        """Whether the graph changes a tensor that it holds."""
        first = len(self._inputs) - len(self.graph.held)
        return bool(self.graph.held) and any(index >= first for index in self.graph.mutated(self._inputs))

    def returned(self, args: Sequence[Any], outputs: Sequence[Any]) -> Results:
        """The compiled graph has run. Gives its results."""
        self.after = Ambience.now(self.graph.devices)
        return self._results([*args, *self.graph.held.values()], outputs)

    def had(self, slot: Slot) -> dict[str, int]:
        """What was not finite in an input before the call."""
        return tensors.nonfinite(self._inputs[slot.number])

    def is_state(self, slot: Slot) -> bool:
        """Whether an input outlasts the call: it is a parameter or its gradient, or the graph writes to it."""
        name = self.graph.describe(slot)
        is_trained = self._is_leaf.get(slot.number, False) or ".grad" in name
        return slot.kind == "input" and (is_trained or slot.number in self.graph.mutated(self._inputs))

    def zeros(self, gradient: Slot) -> Tensor:
        return torch.zeros_like(self._inputs[gradient.number])

    def with_tangents(self, tangents: Results) -> Call:
        """The same call, with a backward that is given these gradients of its results."""
        other = copy.copy(self)
        other.tangents = tangents
        return other

    def with_zeros_for_unused(self) -> Call:
        """The backward as AOTAutograd runs it."""
        results = self.with_tangents({}).replay().results
        outputs = {slot: torch.zeros_like(tensor) for slot, tensor in results.items() if slot.kind == "output"}
        return self.with_tangents(outputs | self.tangents)

    def with_seed(self, seed: int) -> Call:
        other = copy.copy(self)
        other.before = self.before.seeded(seed)
        return other

    def _results(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> Results:
        """Of the forward, given its inputs as it has left them."""
        numbers = {index: value for index, value in enumerate(outputs) if isinstance(value, Tensor | int | float)}
        changed = {Slot("input", index): inputs[index] for index in self.mutable}
        return {Slot("output", index): torch.as_tensor(value) for index, value in numbers.items()} | changed

    @contextlib.contextmanager
    def conditions(self) -> Iterator[list[Any]]:
        """Go back to the moment of the call. Gives fresh copies of its inputs."""
        self.keep_inputs()
        with isolation.replaying(self.before):
            inputs = tensors.copies(self._inputs)
            with torch.enable_grad():
                for index, is_leaf in self._is_leaf.items():
                    inputs[index].requires_grad_()
                    inputs[index] = inputs[index] if is_leaf else _Interior.apply(inputs[index])  # type: ignore[no-untyped-call]
            yield inputs

    def replay(self, function: Function | None = None, stepper: Stepper | None = None) -> Replay:
        """Run the captured graph or `function`, and the backward if there are `tangents`."""
        function = function or (self.graph.announcing if stepper else self.graph.module)
        with self.conditions() as inputs:
            tangents = dict(zip(self.tangents, tensors.copies(list(self.tangents.values())), strict=True))
            edges = {
                index: torch.autograd.graph.get_gradient_edge(inputs[index]) for index in self._is_leaf if tangents
            }
            if stepper:
                for index, value in enumerate(inputs):
                    if isinstance(value, Tensor):
                        stepper.admit(Slot("input", index), value.detach())
                for slot, tangent in tangents.items():
                    stepper.admit(_gradient_of(slot), tangent)
            with stepper.following() if stepper else contextlib.nullcontext():
                outputs = function(*inputs)
                after = Ambience.now(self.graph.devices)
                results = self._results(inputs, outputs)
                results |= _gradients(results, tangents, edges)
        return Replay(results, after)


class Replay:
    def __init__(self, results: Results, after: Ambience) -> None:
        self.results = {slot: tensor.detach() for slot, tensor in results.items()}
        self.after = after
        """As the forward left it."""


def _gradients(results: Results, tangents: Results, edges: dict[int, Any]) -> Results:
    roots = [slot for slot in tangents if slot in results and results[slot].requires_grad]
    if not (roots and edges):
        return {}
    with torch._C._DisableAutocast():
        gradients = torch.autograd.grad(
            [results[slot] for slot in roots],
            list(edges.values()),
            [tangents[slot] for slot in roots],
            allow_unused=True,
        )
    found = zip(edges, gradients, strict=True)
    return {Slot("input_gradient", index): gradient for index, gradient in found if gradient is not None}


def _gradient_of(slot: Slot) -> Slot:
    return Slot("input_gradient" if slot.kind == "input" else "output_gradient", slot.number)


class _Interior(torch.autograd.Function):
    """Gives the same memory as a tensor that is no leaf, so that the graph may write to it."""

    @staticmethod
    def forward(context: Any, leaf: Tensor) -> Tensor:
        return leaf.data

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return gradient


def _require_plain(inputs: Sequence[Any]) -> None:
    for value in inputs:
        if type(value) not in _PLAIN:
            if not isinstance(value, _SCALARS):
                raise Unsafe(f"it takes a `{type(value).__name__}`, which cannot be copied safely")
        elif value.is_meta:
            raise Unsafe("its tensors are on the meta device")
    if torch._C._are_functorch_transforms_active():
        raise Unsafe("it is called under a transform of `torch.func`")


def _needs_grad(value: object) -> bool:
    return isinstance(value, Tensor) and value.requires_grad


def _remembered(value: Any) -> Any:
    # A hook in the autograd graph holds the call. If that held the graph in turn, neither would ever be freed.
    return value.detach() if isinstance(value, Tensor) else value


def _version(tensor: Tensor) -> int:
    return 0 if tensor.is_inference() else tensor._version
