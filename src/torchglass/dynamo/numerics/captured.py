"""A graph as Dynamo captured it, and what is needed to run it again."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx import GraphModule, Node
from torch.fx.experimental.symbolic_shapes import ShapeEnv

from torchglass.dynamo.numerics import graphs, isolation, operators
from torchglass.dynamo.numerics.operators import Unsafe
from torchglass.dynamo.numerics.stepper import Site, Slot, Stepper
from torchglass.dynamo.numerics.tensors import tensors_in


class Captured:
    """Raises `Unsafe` for a graph that must not be replayed."""

    def __init__(self, module: GraphModule, sources: Mapping[str, object]) -> None:
        """`sources` say where Dynamo found the tensors that the graph holds."""
        for part, node in graphs.nodes_within(module):
            _require_replayable(part, node)
        self.held = graphs.held_by(module)
        self.module = graphs.lifted(module, self.held)
        """It takes what the graph held after the graph's own inputs."""
        placeholders = module.graph.find_nodes(op="placeholder")
        self._names = [
            *(_name(getattr(node.meta.get("grapharg"), "source", None), node.name) for node in placeholders),
            *(_name(sources.get(name), name) for name in self.held),
        ]
        examples = {node: node.meta.get("example_value") for node in module.graph.nodes}
        self.devices = {torch.device("cpu"), *(tensor.device for tensor in tensors_in(list(examples.values())))}
        self.devices.discard(torch.device("meta"))
        self.dynamic = {index: _dynamic(examples[node]) for index, node in enumerate(placeholders)}
        """For each input, the dimensions whose size is symbolic. A symbolic integer has the dimension 0."""
        self.promises = {
            node.name: [promise(tensor) for tensor in tensors_in(example)]
            for node, example in examples.items()
            if operators.is_custom(node.target)
        }
        """What the fake implementation of each custom operator says that it returns."""
        self._mutated: set[int] | None = None

    @functools.cached_property
    def announcing(self) -> GraphModule:
        return graphs.announcing(self.module)

    def describe(self, slot: Slot) -> str:
        name = f"`{self._names[slot.number]}`" if slot.kind.startswith("input") else f"output {slot.number}"
        return f"the gradient of {name}" if slot.kind.endswith("gradient") else name

    def site(self, slot: Slot) -> Site:
        """The node that first reads an input, or that makes an output."""
        graph = self.module.graph
        if slot.kind.startswith("input"):
            users = graph.find_nodes(op="placeholder")[slot.number].users
            return graphs.site_of(min(users, default=next(iter(reversed(graph.nodes)))))
        (output,) = graph.find_nodes(op="output")
        source = output.args[0][slot.number]
        return graphs.site_of(source if isinstance(source, Node) else output)

    def mutated(self, inputs: Sequence[Any]) -> set[int]:
        """The inputs that the graph writes to, by a rehearsal on fake tensors. If that fails, all of them."""
        if self._mutated is None:
            tensors = {index: value for index, value in enumerate(inputs) if isinstance(value, Tensor)}
            try:
                with isolation.off_the_record(), isolation.replaying(isolation.Ambience.now(self.devices)):
                    self._mutated = _rehearse(self.module, inputs)
            except Unsafe:
                raise
            except Exception:
                self._mutated = set(tensors)
        return self._mutated


def _require_replayable(module: GraphModule, node: Node) -> None:
    if node.op == "call_function":
        operators.require_harmless(node.target)
    elif node.op == "call_module" and not isinstance(graphs.attribute(module, node), GraphModule):
        raise Unsafe(f"it calls the module `{node.target}`, which keeps its own state")
    for tensor in tensors_in(node.meta.get("example_value")):
        if tensor.layout != torch.strided or tensor.is_nested or tensor.is_quantized:
            raise Unsafe("it has a sparse, nested or quantized tensor")


def promise(tensor: Tensor) -> tuple[torch.dtype, list[int | None]]:
    return tensor.dtype, [size if type(size) is int else None for size in tensor.shape]


def _name(source: object, otherwise: str) -> str:
    name = getattr(source, "name", otherwise)
    return graphs.readable(name() if callable(name) else name)  # A method in some releases.


def _dynamic(example: object) -> set[int]:
    sizes = example.shape if isinstance(example, Tensor) else [example]
    return {dimension for dimension, size in enumerate(sizes) if isinstance(size, torch.SymInt)}


class _Writes(Stepper):
    def __init__(self) -> None:
        super().__init__()
        self.storages: list[torch.UntypedStorage] = []

    def step(self, op: Any, args: Any, kwargs: Any) -> Any:
        self.storages += [tensor.untyped_storage() for tensor in operators.written(op, args, kwargs)]
        return op(*args, **kwargs)


def _rehearse(function: Callable[..., Any], inputs: Sequence[Any]) -> set[int]:
    mode, writes = FakeTensorMode(shape_env=ShapeEnv(), allow_non_fake_inputs=False), _Writes()
    fakes = [mode.from_tensor(value, static_shapes=True) if isinstance(value, Tensor) else value for value in inputs]
    with mode, writes.following():
        function(*fakes)
    changed = set(map(id, writes.storages))
    return {
        index for index, fake in enumerate(fakes) if torch.is_tensor(fake) and id(fake.untyped_storage()) in changed
    }
