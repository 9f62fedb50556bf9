"""Keeps one call of a graph, so that it can be made again on copies."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from torchglass import tensors
from torchglass.numerics.replay import custom, isolation
from torchglass.numerics.replay.custom import OperatorLog, Reuse
from torchglass.numerics.replay.memory import Allowance, WeakTensor
from torchglass.numerics.replay.randomness import Generators
from torchglass.numerics.replay.replayable import ReplayableGraph
from torchglass.numerics.replay.stepper import Slot, Stepper
from torchglass.reproduction.graphs import Position
from torchglass.reproduction.state import Modes, States, generator_states
from torchglass.tensors.operators import Unavailable, Unsafe

Results = dict[Slot, Tensor]
Function = Callable[..., Sequence[Any]]
"""It takes a graph's inputs, and then the tensors that the graph holds."""

_SCALARS = (bool, int, float, complex, str, type(None))


class Call:
    """Keeps one call of a graph. It is made just before the compiled graph runs.

    With `copy_all`, it copies all inputs. Otherwise it copies only what would be lost: what the graph overwrites, and
    later what the program may free before the backward. It does so only as far as `allowance` goes.
    """

    def __init__(
        self, graph: ReplayableGraph, args: Sequence[Any], number: int, allowance: Allowance, *, copy_all: bool
    ) -> None:
        inputs = [*args, *graph.held.values()]
        _require_plain(inputs)
        self.graph = graph
        self.number = number
        self.modes = Modes.now(graph.devices)
        self.before = self.after = generator_states(graph.devices)
        self.tangents: Results = {}
        """The gradients that came in for the results, once the backward has run."""
        self.log = OperatorLog(allowance, graph.devices)
        self._allowance = allowance
        self._inputs = [_remembered(value) for value in inputs]
        self._is_leaf = {index: value.is_leaf for index, value in enumerate(inputs) if _needs_grad(value)}
        self._versions = {index: _version(value) for index, value in enumerate(inputs) if isinstance(value, Tensor)}
        """Of the inputs that are not copied."""
        self._lasting = {index for index, value in enumerate(inputs) if isinstance(value, torch.nn.Parameter)}
        self._lasting |= {index for index, is_leaf in self._is_leaf.items() if is_leaf}
        """The inputs that the model or autograd holds anyway."""
        self._weak: dict[int, WeakTensor] = {}
        self._is_pinned = False
        self.mutable = sorted(self._versions if copy_all else graph.mutated(inputs))
        """The inputs that count as results."""
        self._overwritten: dict[int, dict[str, int]] = {}
        """For each of those that could not be copied, what was not finite in it."""
        self.written: Results = {}
        """Those inputs as the call left them. A replay starts from that, so it is right only if it ends there too."""
        if not self._keep(self.mutable, allowance.copies):
            self._overwritten = {index: tensors.nonfinite(inputs[index]) for index in self.mutable}

    def keep_inputs(self) -> None:
        """Copy those that are not copied yet. Raises `Unavailable` if it is too late."""
        if self.log.missing:
            raise Unavailable(self.log.missing)
        for index, version in self._versions.items():
            name, tensor = self.graph.describe(Slot("input", index)), self._inputs[index]
            if tensor is None or tensors.is_freed(tensor):
                raise Unavailable(f"the program freed {name} before the backward ran")
            if _version(tensor) != version:
                raise Unavailable(f"the program changed {name} before the backward ran")
        guessed = self._overwritten.keys() & self._versions.keys()
        self._keep(list(self._versions), tensors.copies)
        for index in guessed:
            self.written[Slot("input", index)] = self._inputs[index].clone()
            if not self._overwritten[index] and tensors.nonfinite(self._inputs[index]):
                self._inputs[index].copy_(tensors.computable(self._inputs[index]).nan_to_num(0, 0, 0))

    def _keep(self, indices: list[int], copy: Callable[[list[Tensor]], list[Tensor] | None]) -> bool:
        if (copies := copy([self._inputs[index] for index in indices])) is None:
            return False
        for index, kept in zip(indices, copies, strict=True):
            self._inputs[index] = kept
            del self._versions[index]
            self._weak.pop(index, None)
        return True

    def release_inputs(self, *, may_copy: bool) -> None:
        """Hold no memory that the program might free before the backward."""
        self._is_pinned = False
        for index in sorted(self._versions.keys() - self._lasting):
            if (tensor := self._inputs[index]) is None:
                continue
            is_intact = index not in self._overwritten and _version(tensor) == self._versions[index]
            if not (may_copy and is_intact and self._keep([index], self._allowance.copies)):
                self._weak[index], self._inputs[index] = WeakTensor(tensor), None

    def pin_inputs(self) -> None:
        """Hold those that are still alive, since autograd frees them while the backward runs."""
        self._is_pinned = True
        for index, weak in self._weak.items():
            if self._inputs[index] is None:
                self._inputs[index] = weak.get()

    def recomputed(self, args: Sequence[Any]) -> None:
        """A checkpoint makes this call again, with these arguments."""
        for index, weak in self._weak.items():
            if index < len(args) and self._inputs[index] is None and weak.get() is None:
                self._inputs[index], self._versions[index] = _remembered(args[index]), _version(args[index])
        if not self._is_pinned:
            self.release_inputs(may_copy=True)

    def writes_to_held(self) -> bool:
        """Say whether the graph changes a tensor that it holds."""
        first = len(self._inputs) - len(self.graph.held)
        return bool(self.graph.held) and any(index >= first for index in self.graph.mutated(self._inputs))

    def returned(self, args: Sequence[Any], outputs: Sequence[Any]) -> Results:
        """Return the results, once the compiled graph has run."""
        self.after = generator_states(self.graph.devices)
        self.log.is_open = False
        _require_plain(tensors.tensors_in(outputs))
        self._versions |= {index: _version(self._inputs[index]) for index in self._overwritten}
        return self._results([*args, *self.graph.held.values()], outputs)

    @property
    def operands(self) -> Results:
        """Return what the compiled code has passed to custom operators."""
        return {slot: tensor for real in self.log.calls for slot, tensor in real.operands.items()}

    def had(self, slot: Slot) -> dict[str, int]:
        """Return what was not finite in an input before the call."""
        if slot.number in self._overwritten:
            return self._overwritten[slot.number]
        return tensors.nonfinite(self._inputs[slot.number])

    def is_state(self, slot: Slot) -> bool:
        """Say whether an input outlasts the call: it is a parameter or its gradient, or the graph writes to it."""
        name = self.graph.describe(slot)
        is_trained = self._is_leaf.get(slot.number, False) or ".grad" in name
        return slot.kind == "input" and (is_trained or slot.number in self.graph.mutated(self._inputs))

    def zeros(self, gradient: Slot) -> Tensor:
        return torch.zeros_like(self._inputs[gradient.number])

    def with_tangents(self, tangents: Results) -> Call:
        """Return the same call, with a backward that is given these gradients of its results."""
        other = copy.copy(self)
        other.tangents = tangents
        return other

    def with_zeros_for_unused(self) -> Call:
        """Return the backward as AOTAutograd runs it."""
        results = self.with_tangents({}).replay().results
        outputs = {slot: torch.zeros_like(tensor) for slot, tensor in results.items() if slot.kind == "output"}
        return self.with_tangents(outputs | self.tangents)

    def with_seed(self, seed: int) -> Call:
        other = copy.copy(self)
        other.before = {device: torch.Generator(device).manual_seed(seed).get_state() for device in self.before}
        return other

    def _results(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> Results:
        """Collect the results of the forward, given its inputs as it has left them."""
        numbers = {index: value for index, value in enumerate(outputs) if isinstance(value, Tensor | int | float)}
        changed = {Slot("input", index): inputs[index] for index in self.mutable}
        return {Slot("output", index): torch.as_tensor(value) for index, value in numbers.items()} | changed

    @contextlib.contextmanager
    def conditions(self) -> Iterator[list[Any]]:
        """Go back to the moment of the call. Gives fresh copies of its inputs."""
        self.keep_inputs()
        with isolation.replaying(self.modes):
            inputs = tensors.copies(self._inputs)
            with torch.enable_grad():
                for index, is_leaf in self._is_leaf.items():
                    inputs[index].requires_grad_()
                    inputs[index] = inputs[index] if is_leaf else _Interior.apply(inputs[index])  # type: ignore[no-untyped-call]
            yield inputs

    def replay(self, function: Function | None = None, stepper: Stepper | None = None) -> Replay:
        """Run the captured graph or `function`, and the backward if there are `tangents`."""
        isolation.let_signals_in()
        function, stepper = function or self.graph.announcing, stepper or Stepper()
        generators, reuse = Generators(self.before), Reuse(self.log)
        with self.conditions() as inputs:
            tangents = dict(zip(self.tangents, tensors.copies(list(self.tangents.values())), strict=True))
            edges = {
                index: torch.autograd.graph.get_gradient_edge(inputs[index]) for index in self._is_leaf if tangents
            }
            for index, value in enumerate(inputs):
                if isinstance(value, Tensor):
                    stepper.admit(Slot("input", index), value.detach())
            for slot, tangent in tangents.items():
                stepper.admit(_gradient_of(slot), tangent)
            with stepper.following(generators), custom.answered_by(reuse.call):
                outputs = function(*inputs)
                after = generators.states
                results = self._results(inputs, outputs)
                results |= _gradients(results, tangents, edges) | reuse.operands
        results = {slot: tensor.detach() for slot, tensor in results.items()}
        return Replay(results, after, _behind(reuse.differentiated, edges), reuse.stood_in)


@dataclasses.dataclass
class Replay:
    results: Results
    after: States
    """The generators as the forward left them."""
    unknown: dict[Slot, str]
    """The gradients that depend on the backward of a custom operator, with its name. Their values mean nothing."""
    stood_in: Position | None
    """The first such backward that had to be left out."""


def _behind(nodes: dict[Any, str], edges: dict[int, Any]) -> dict[Slot, str]:
    """Return the gradients that these autograd nodes add to, each with the name of one that does."""
    reached, queue = dict(nodes), list(nodes)
    for node in queue:
        for following, _ in node.next_functions:
            if following is not None and following not in reached:
                reached[following] = reached[node]
                queue.append(following)
    return {Slot("input_gradient", index): reached[edge.node] for index, edge in edges.items() if edge.node in reached}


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
        if not tensors.is_plain(value):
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
