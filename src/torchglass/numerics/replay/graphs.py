"""Private copies of FX graphs: a backend owns the one that it is given, and may change it."""

from __future__ import annotations

import functools
import inspect
import operator
import re
from collections.abc import Callable, Collection, Iterator
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node

from torchglass.formats.sources import plain_path
from torchglass.numerics.replay import stepper
from torchglass.numerics.replay.stepper import Site
from torchglass.tensors import operators

# The rest holds the compiler's state, and through it the program's tensors.
_KEPT = ("stack_trace", "nn_module_stack", "source_fn_stack", "fwd_nn_module_stack", "fwd_source_fn_stack", "custom")
_COMPILED_MODULE = re.compile(r"^(self|fn)(\.|$)")
CHECKPOINTS = ("tag_activation_checkpoint", "wrap_activation_checkpoint")
_INLINED: dict[str, Callable[..., Any]] = {
    "cond": lambda holds, then, otherwise, operands: (then if holds else otherwise)(*operands),
    "invoke_subgraph": lambda subgraph, name, *operands: subgraph(*operands),
    **dict.fromkeys(CHECKPOINTS, lambda subgraph, *operands, **options: subgraph(*operands)),
}
"""Higher-order operators that would hide their subgraphs from a stepper or run them twice, and what they amount to."""


def copied(module: GraphModule, edit: Callable[[Node], None] = lambda node: None) -> GraphModule:
    """Copy a graph with its subgraphs. `edit` is applied to each node of the copy."""
    graph, attributes = Graph(), {}
    copy_of: dict[Node, Node] = {}
    for node in module.graph.nodes:
        copy = copy_of[node] = graph.node_copy(node, copy_of.__getitem__)
        copy.meta, copy.type = {key: node.meta[key] for key in _KEPT if key in node.meta}, None
        if node.op in ("get_attr", "call_module"):
            value = attribute(module, node)
            attributes[node.target] = copied(value, edit) if isinstance(value, GraphModule) else value
    for node in graph.nodes:
        edit(node)
    result = GraphModule(attributes, graph)
    # Or each call would run the hooks that the program has registered for all modules.
    vars(result)["_call_impl"] = lambda *args, **kwargs: result.forward(*args, **kwargs)
    return result


def held_by(module: GraphModule) -> dict[str, torch.Tensor]:
    """The tensors that a graph does not take as inputs, such as constants and parameters at a static address."""
    values = {str(node.target): attribute(module, node) for node in module.graph.find_nodes(op="get_attr")}
    return {name: value for name, value in values.items() if isinstance(value, torch.Tensor)}


def lifted(module: GraphModule, held: Collection[str]) -> GraphModule:
    """A copy that takes these attributes as further inputs."""
    copy = copied(module, _with_dense_gradient)
    graph = copy.graph
    with graph.inserting_before(next(node for node in graph.nodes if node.op != "placeholder")):
        inputs = {name: graph.placeholder(f"held_{number}") for number, name in enumerate(held)}
    for node in graph.find_nodes(op="get_attr"):
        if node.target in inputs:
            node.replace_all_uses_with(inputs[node.target])
            graph.erase_node(node)
    return copied(copy) if held else copy


def _with_dense_gradient(node: Node) -> None:
    """A sparse tensor has no memory to follow, and its values are the same."""
    if node.target in (torch.nn.functional.embedding, torch.nn.functional.embedding_bag):
        given = inspect.signature(node.target).bind(*node.args, **node.kwargs)
        if given.arguments.get("sparse"):
            given.arguments["sparse"] = False
            node.args, node.kwargs = given.args, given.kwargs


def announcing(module: GraphModule) -> GraphModule:
    """A copy whose nodes tell the stepper when they run, whoever calls or interprets it."""
    sites: dict[Node, Site] = {}

    def announce(node: Node) -> None:
        if node not in sites:  # Before any is changed: a site may be made from a neighbour.
            sites.update((each, site_of(each)) for each in node.graph.nodes)
        _announce(node, sites[node])

    return copied(module, announce)


def _announce(node: Node, site: Site) -> None:
    if node.op not in ("call_function", "call_method"):
        return
    target = node.target
    if isinstance(target, torch._ops.HigherOrderOperator):
        target = _INLINED.get(operators.name_of(target), target)

    def announced(*args: Any, **kwargs: Any) -> Any:
        with stepper.inside(site):
            return getattr(args[0], target)(*args[1:], **kwargs) if isinstance(target, str) else target(*args, **kwargs)

    announced.__module__ = "replay"  # FX takes any module that begins with "torch" for PyTorch's.
    node.op, node.target = "call_function", announced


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
