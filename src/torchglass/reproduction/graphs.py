"""Makes private copies of FX graphs. A backend owns the graph that it is given, and may change it."""

from __future__ import annotations

import functools
import operator
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node

from torchglass.dynamo.interception import CapturedGraph, source_of
from torchglass.formats.sources import plain_path
from torchglass.tensors import operators, tensors_in

# The rest holds the compiler's state, and through it the program's tensors.
_KEPT = ("stack_trace", "nn_module_stack", "source_fn_stack", "fwd_nn_module_stack", "fwd_source_fn_stack", "custom")
_COMPILED_MODULE = re.compile(r"^(self|fn)(\.|$)")


@dataclass(frozen=True)
class Site:
    """A node of a graph, as the user would know it."""

    name: str
    traceback: str
    module: str | None
    is_borrowed: bool = False
    """Whether it is that of a neighbour, for a node that has none."""


@dataclass(frozen=True)
class Position:
    """Where in a graph something was computed."""

    site: Site | None
    backward: bool


class GraphCopy:
    """Keeps a captured graph without the compiler's state. `edit` is applied to each node of the copy."""

    def __init__(self, graph: CapturedGraph, edit: Callable[[Node], None] = lambda node: None) -> None:
        module = graph.module
        attributes = {str(node.target): attribute(module, node) for node in module.graph.find_nodes(op="get_attr")}
        self.held = {name: value for name, value in attributes.items() if isinstance(value, torch.Tensor)}
        """The tensors that the graph does not take as inputs, such as constants and parameters at a static address."""
        self.module = lifted(module, self.held, edit)
        """It takes what the graph held after the graph's own inputs."""
        placeholders = module.graph.find_nodes(op="placeholder")
        self.names = [plain_path(source) for source in (*map(source_of, placeholders), *map(graph.source, self.held))]
        """What the program calls each input."""
        examples = {node: node.meta.get("example_value") for node in module.graph.nodes}
        devices = {tensor.device for tensor in tensors_in(list(examples.values())) if tensor.device.type != "meta"}
        self.devices = frozenset({torch.device("cpu"), *devices})
        self.dynamic = {index: _dynamic(examples[node]) for index, node in enumerate(placeholders)}
        """For each input, the dimensions whose size is symbolic. A symbolic integer has the dimension 0."""


def copied(module: GraphModule, edit: Callable[[Node], None] = lambda node: None) -> GraphModule:
    """Copy a graph with its subgraphs. `edit` is applied to each node of the copy."""
    graph, attributes = Graph(), {}
    copy_of: dict[Node, Node] = {}
    for node in module.graph.nodes:
        copy = copy_of[node] = graph.node_copy(node, copy_of.__getitem__)
        copy.meta, copy.type = {key: node.meta[key] for key in _KEPT if key in node.meta}, None
        copy.meta["is_tensor"] = node.meta.get("is_tensor") or torch.is_tensor(node.meta.get("example_value"))
        if node.op in ("get_attr", "call_module"):
            value = attribute(module, node)
            attributes[node.target] = copied(value, edit) if isinstance(value, GraphModule) else value
    for node in graph.nodes:
        edit(node)
    result = GraphModule(attributes, graph)
    # Or each call would run the hooks that the program has registered for all modules.
    vars(result)["_call_impl"] = lambda *args, **kwargs: result.forward(*args, **kwargs)
    return result


def lifted(module: GraphModule, held: Collection[str], edit: Callable[[Node], None]) -> GraphModule:
    """Return a copy that takes these attributes as further inputs."""
    copy = copied(module, edit)
    graph = copy.graph
    with graph.inserting_before(next(node for node in graph.nodes if node.op != "placeholder")):
        inputs = {name: graph.placeholder(f"held_{number}") for number, name in enumerate(held)}
    for node in graph.find_nodes(op="get_attr"):
        if node.target in inputs:
            inputs[node.target].meta["is_tensor"] = True
            node.replace_all_uses_with(inputs[node.target])
            graph.erase_node(node)
    return copied(copy) if held else copy


def _dynamic(example: object) -> set[int]:
    sizes = example.shape if isinstance(example, torch.Tensor) else [example]
    return {dimension for dimension, size in enumerate(sizes) if isinstance(size, torch.SymInt)}


def site_of(node: Node) -> Site:
    # A pass may have made the node, and given it no origin. Most often it was put after the one that it is about.
    source = next((each for each in (node, *node.all_input_nodes, *node.users) if each.stack_trace), node)
    calls = source.meta.get("source_fn_stack") or source.meta.get("fwd_source_fn_stack")
    target = calls[-1][1] if calls and not isinstance(calls[-1][1], type) else source.target
    modules = source.meta.get("nn_module_stack") or source.meta.get("fwd_nn_module_stack")
    name = "indexing" if target in (operator.getitem, operator.setitem) else operators.name_of(target)
    module = _module(*list(modules.values())[-1]) if modules else None
    return Site(name, source.stack_trace or "", module, is_borrowed=source is not node)


def _module(path: str, kind: object) -> str:
    name = str(getattr(kind, "__name__", kind)).rpartition(".")[2]
    return f"{path} ({name})" if (path := _COMPILED_MODULE.sub("", plain_path(path))) else name


def attribute(module: GraphModule, node: Node) -> Any:
    return functools.reduce(getattr, str(node.target).split("."), module)


def nodes_within(module: GraphModule) -> Iterator[tuple[GraphModule, Node]]:
    """Yield the nodes of a graph and of its subgraphs."""
    for part in module.modules():
        if isinstance(part, GraphModule):
            yield from ((part, node) for node in part.graph.nodes)
