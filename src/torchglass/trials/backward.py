"""Runs the backward of one call, and nothing of the graph that led to its inputs."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd.graph import GradientEdge

from torchglass import tensors
from torchglass.profiling import autograd

_Edge = tuple[Any, int]


class Backward:
    def __init__(self, outputs: dict[str, Tensor], first_node: int, cotangents: dict[object, Tensor]) -> None:
        """`first_node` is autograd's sequence number when the call began. `cotangents` is shared by a call's runs."""
        self._outputs = {
            name: each for name, each in outputs.items() if each.grad_fn and each.grad_fn._sequence_nr() >= first_node
        }
        self._cotangents = [_cotangent(name, each, cotangents) for name, each in self._outputs.items()]
        self.nodes = [each.grad_fn for each in self._outputs.values()]
        nodes = autograd.reachable(self.nodes, first_node)
        edges = dict.fromkeys(edge for node in nodes for edge in node.next_functions if edge[0] is not None)
        self._leaves = [node.variable for node, _ in edges if hasattr(node, "variable")]
        earlier = [edge for edge in edges if edge[0]._sequence_nr() < first_node]
        # To reach what also lies behind an input, autograd would run the program's own graph, and free it.
        parents = [parent for node, _ in earlier for parent, _ in node.next_functions if parent is not None]
        behind = set(autograd.reachable(parents))
        ends = [*earlier, *(edge for edge in edges if hasattr(edge[0], "variable"))]
        self._edges: list[_Edge] | None = [edge for edge in ends if edge[0] not in behind] if earlier else None

    @contextlib.contextmanager
    def without_earlier_gradients(self) -> Iterator[None]:
        earlier = [leaf.grad for leaf in self._leaves]
        try:
            _set_gradients(self._leaves, [None] * len(earlier))
            yield
        finally:
            _set_gradients(self._leaves, earlier)

    def run(self) -> list[tuple[Tensor | _Edge, Tensor]]:
        """Return each gradient, after its leaf or its edge of the graph."""
        if not self._outputs or self._edges == []:
            return []
        outputs = list(self._outputs.values())
        with torch._C._DisableAutocast():
            if self._edges is None:  # As the program does it, which DDP and reentrant checkpoints rely on.
                torch.autograd.backward(outputs, self._cotangents)
                return [(leaf, leaf.grad) for leaf in self._leaves if leaf.grad is not None]
            edges = [GradientEdge(*edge) for edge in self._edges]
            gradients = torch.autograd.grad(outputs, edges, self._cotangents, allow_unused=True)
        pairs = zip(self._edges, gradients, strict=True)
        return [(getattr(edge[0], "variable", edge), each) for edge, each in pairs if each is not None]


def _set_gradients(leaves: Sequence[Tensor], gradients: Sequence[Tensor | None]) -> None:
    for leaf, gradient in zip(leaves, gradients, strict=True):
        leaf.grad = gradient


def _cotangent(name: str, output: Tensor, known: dict[object, Tensor]) -> Tensor:
    """Make up what the rest of the program would send back. Ones would hide a fault in whatever sums to a constant."""
    if (key := (name, output.shape, output.is_complex())) not in known:
        if tensors.is_plain(output) and output.dim() and output.layout == torch.strided and not output.is_nested:
            generator = torch.Generator(output.device).manual_seed(len(known))
            known[key] = torch.empty_like(output, requires_grad=False).normal_(generator=generator)
        else:
            known[key] = torch.ones_like(output.detach())
    return known[key].to(output.dtype)  # A run in lower precision gets the same values.
