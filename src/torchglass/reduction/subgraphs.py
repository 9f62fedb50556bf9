"""Copies a captured graph with its subgraphs in line, so that their operations can be removed one by one."""

from __future__ import annotations

import operator
from typing import Any

import torch
from torch import fx

CHECKPOINT = "tag_activation_checkpoint"
AUTOGRAD_FUNCTION = "autograd_function_apply"


def operator_of(node: fx.Node) -> str:
    """Return the name of the higher-order operator that a node calls, or an empty string."""
    return node.target.__name__ if isinstance(node.target, torch._ops.HigherOrderOperator) else ""


def parameters_of(subgraph: fx.GraphModule, caller: fx.Node) -> list[fx.Node]:
    """Leave out the unused `ctx` that the parts of an autograd.Function take in some releases."""
    placeholders = [node for node in subgraph.graph.nodes if node.op == "placeholder"]
    return placeholders[1:] if "args_tensor_mask" in caller.kwargs else placeholders


def can_inline(graph: fx.Graph) -> bool:
    return any(operator_of(node) in (CHECKPOINT, AUTOGRAD_FUNCTION) for node in graph.nodes)


def inlined(module: fx.GraphModule) -> fx.Graph:
    """Return a copy with the same values. It recomputes nothing, and has autograd's backward for a custom one."""
    graph = fx.Graph()
    graph.output(_copy(module, graph, {}, ""))
    for node in reversed(graph.nodes):
        if node.op == "get_attr" and not node.users:
            graph.erase_node(node)
    return graph


def _copy(
    module: fx.GraphModule, into: fx.Graph, values: dict[fx.Node, Any], path: str, is_forward: bool = False
) -> Any:
    """`path` leads from the outermost module to this one. An autograd.Function's forward turns gradients off."""
    *nodes, output = module.graph.nodes
    for node in nodes:
        if (path and node.op == "placeholder") or (is_forward and node.target is torch._C._set_grad_enabled):
            continue
        arguments: Any = fx.map_arg(node.args, values.__getitem__)
        if operator_of(node) in (CHECKPOINT, AUTOGRAD_FUNCTION):
            is_function, name = operator_of(node) == AUTOGRAD_FUNCTION, node.args[0].target
            body = getattr(module, name)
            given = dict(zip(parameters_of(body, node), arguments[2 if is_function else 1 :], strict=True))
            result = _copy(body, into, given, f"{path}{name}.", is_function)
            values[node] = result[0] if is_function else result
        elif node.target is operator.getitem and isinstance(arguments[0], tuple | list):
            values[node] = arguments[0][arguments[1]]
        else:
            values[node] = into.node_copy(node, values.__getitem__)
            if node.op == "get_attr":
                values[node].target = path + node.target
    return fx.map_arg(output.args[0], values.__getitem__)
