"""Prepares a graph for a stepper, which has to see each operation and know its node."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch.fx import GraphModule, Node

from torchglass.numerics.replay import stepper
from torchglass.reproduction.graphs import Site, copied, site_of
from torchglass.tensors import operators

CHECKPOINTS = ("tag_activation_checkpoint", "wrap_activation_checkpoint")
_INLINED: dict[str, Callable[..., Any]] = {
    "cond": lambda holds, then, otherwise, operands: (then if holds else otherwise)(*operands),
    "invoke_subgraph": lambda subgraph, name, *operands: subgraph(*operands),
    **dict.fromkeys(CHECKPOINTS, lambda subgraph, *operands, **options: subgraph(*operands)),
}
"""Higher-order operators that would hide their subgraphs from a stepper or run them twice, and what they amount to."""


def use_dense_gradient(node: Node) -> None:
    """Turn off the sparse gradient of an embedding. It has no memory to follow, and its values are the same."""
    if node.target in (torch.nn.functional.embedding, torch.nn.functional.embedding_bag):
        given = inspect.signature(node.target).bind(*node.args, **node.kwargs)
        if given.arguments.get("sparse"):
            given.arguments["sparse"] = False
            node.args, node.kwargs = given.args, given.kwargs


def announcing(module: GraphModule) -> GraphModule:
    """Return a copy whose nodes tell the stepper when they run, whoever calls or interprets it."""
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
