"""Holds a graph as Dynamo captured it, and what is needed to run it again."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.fx import GraphModule, Node
from torch.fx.experimental.symbolic_shapes import ShapeEnv

from torchglass import tensors
from torchglass.dynamo.interception import CapturedGraph
from torchglass.numerics.replay import custom, isolation
from torchglass.numerics.replay.announcing import CHECKPOINTS, announcing, use_dense_gradient
from torchglass.numerics.replay.randomness import Generators
from torchglass.numerics.replay.stepper import Slot, Stepper
from torchglass.reproduction import graphs
from torchglass.reproduction.graphs import Site
from torchglass.reproduction.state import Modes
from torchglass.tensors import operators, tensors_in
from torchglass.tensors.operators import Unsafe

Promises = dict[Any, list[Any]]


_POSITIONS = ("argmax", "argmin", "argsort", "sort", "topk", "max", "min", "nonzero", "new_zeros", "zeros_like")
"""These give integers that are in range however their operands were rounded."""


@dataclass(frozen=True)
class Promise:
    """A tensor as a fake implementation returned it."""

    dtype: torch.dtype
    sizes: list[int | None]
    """None stands for a symbolic size."""
    example: list[int]
    device: torch.device

    @classmethod
    def of(cls, tensor: Tensor) -> Promise:
        shape: Any = tensor.shape
        sizes = [size if type(size) is int else None for size in shape]
        example = [size if type(size) is int else size.node.hint or 2 for size in shape]
        return cls(tensor.dtype, sizes, example, tensor.device)

    def is_kept_by(self, tensor: Tensor) -> bool:
        fits = all(promised in (None, size) for promised, size in zip(self.sizes, tensor.shape, strict=False))
        return fits and (self.dtype, len(self.sizes)) == (tensor.dtype, tensor.dim())


class ReplayableGraph(graphs.GraphCopy):
    """Adds what a replay needs to know of a graph. Raises `Unsafe` for one that must not be replayed."""

    def __init__(self, graph: CapturedGraph) -> None:
        module = graph.module
        for part, node in graphs.nodes_within(module):
            _require_replayable(part, node)
        super().__init__(graph, use_dense_gradient)
        self.promises: Promises = {}
        """For each custom operator, what its fake implementation said that its calls return."""
        for _, node in graphs.nodes_within(module):
            if operators.is_custom(node.target):
                promise = tensors.mapped(Tensor, Promise.of, node.meta.get("example_value"))
                self.promises.setdefault(operators.packet_of(node.target), []).append(promise)
        self.rounds_to_integers = any(_rounds_to_integers(node) for _, node in graphs.nodes_within(module))
        """Whether an index might depend on rounding for being in range."""
        self._mutated: set[int] | None = None

    @functools.cached_property
    def announcing(self) -> GraphModule:
        return announcing(self.module)

    def describe(self, slot: Slot) -> str:
        if slot.kind == "operand":
            return "an argument of a custom operator"
        name = f"`{self.names[slot.number]}`" if slot.kind.startswith("input") else f"output {slot.number}"
        return f"the gradient of {name}" if slot.kind.endswith("gradient") else name

    def site(self, slot: Slot) -> Site:
        """Return the node that first reads an input, or that makes an output."""
        graph = self.module.graph
        if slot.kind == "operand":
            return self.site_of_operator(None)
        if slot.kind.startswith("input"):
            users = graph.find_nodes(op="placeholder")[slot.number].users
            return graphs.site_of(min(users, default=next(iter(reversed(graph.nodes)))))
        (output,) = graph.find_nodes(op="output")
        source = output.args[0][slot.number]
        return graphs.site_of(source if isinstance(source, Node) else output)

    def site_of_operator(self, packet: Any) -> Site:
        """Return the first node that calls this custom operator, or any for None."""
        calls = (node for _, node in graphs.nodes_within(self.module) if operators.is_custom(node.target))
        return graphs.site_of(next(node for node in calls if packet in (None, operators.packet_of(node.target))))

    def mutated(self, inputs: Sequence[Any]) -> set[int]:
        """Return the inputs that the graph writes to, by a rehearsal on fake tensors. If that fails, all of them."""
        if self._mutated is None:
            tensors = {index: value for index, value in enumerate(inputs) if isinstance(value, Tensor)}
            try:
                with isolation.off_the_record(), isolation.replaying(Modes.now(self.devices)):
                    self._mutated = _rehearse(self, inputs)
            except Unsafe:
                raise
            except Exception:
                self._mutated = set(tensors)
        return self._mutated


def _rounds_to_integers(node: Node) -> bool:
    results, operands = (
        [tensors_in(each.meta.get("example_value")) for each in side] for side in ([node], node.all_input_nodes)
    )
    makes_integers = any(not tensors.is_inexact(each) and each.dtype != torch.bool for each in results[0])
    reads_reals = any(tensors.is_inexact(each) for found in operands for each in found)
    return makes_integers and reads_reals and operators.name_of(node.target) not in _POSITIONS


def _require_replayable(module: GraphModule, node: Node) -> None:
    if node.op == "call_function":
        operators.require_harmless(node.target)
    elif node.op == "call_method":
        operators.require_harmless(getattr(Tensor, str(node.target), len))
    elif node.op == "call_module" and not isinstance(graphs.attribute(module, node), GraphModule):
        raise Unsafe(f"it calls the module `{node.target}`, which keeps its own state")
    given = [graphs.attribute(module, node)] if node.op == "get_attr" else tensors.leaves((node.args, node.kwargs))
    for function in filter(callable, given):
        if not isinstance(function, GraphModule) and operators.name_of(node.target) not in CHECKPOINTS:
            operators.require_harmless(function)
    for tensor in tensors_in(node.meta.get("example_value")):
        if not (isinstance(tensor, FakeTensor) or tensors.is_plain(tensor)):
            raise Unsafe(f"it has a `{type(tensor).__name__}`, which cannot be copied safely")
        if tensor.layout != torch.strided or tensor.is_nested or tensor.is_quantized:
            raise Unsafe("it has a sparse, nested or quantized tensor")


class _Writes(Stepper):
    """Notes the memory that is written to. It answers for custom operators, so that no fake implementation runs."""

    def __init__(self, promises: Promises) -> None:
        super().__init__()
        self.storages: list[torch.UntypedStorage] = []
        self._promises = {packet: itertools.cycle(each) for packet, each in promises.items()}

    def step(self, op: Any, args: Any, kwargs: Any) -> Any:
        self.storages += [tensor.untyped_storage() for tensor in operators.written(op, args, kwargs)]
        if operators.is_custom(op):
            return tensors.mapped(Promise, _fake, next(self._promises[operators.packet_of(op)]))
        return op(*args, **kwargs)


def _fake(promise: Promise) -> Tensor:
    return torch.empty(promise.example, dtype=promise.dtype, device=promise.device)


def _rehearse(graph: ReplayableGraph, inputs: Sequence[Any]) -> set[int]:
    mode, writes = FakeTensorMode(shape_env=ShapeEnv(), allow_non_fake_inputs=False), _Writes(graph.promises)
    fakes = [mode.from_tensor(value, static_shapes=True) if isinstance(value, Tensor) else value for value in inputs]
    with mode, writes.following(Generators({})), custom.answered_by(writes.step):
        graph.announcing(*fakes)
    changed = set(map(id, writes.storages))
    return {
        index for index, fake in enumerate(fakes) if torch.is_tensor(fake) and id(fake.untyped_storage()) in changed
    }
