"""Sees the gradients that enter and leave one call of a graph, through hooks on the autograd nodes that it made.

Adding nodes of our own would be simpler, but would change `grad_fn` and the order in which gradients are summed.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.autograd.function import BackwardCFunction

from torchglass.dynamo.private import find
from torchglass.numerics.replay.calls import Results
from torchglass.numerics.replay.stepper import Slot
from torchglass.tensors import is_plain, tensors_in
from torchglass.tensors.operators import Unsafe

_Edge = tuple[Any, int]
"""An autograd node, and which of its incoming gradients."""


class GradientObserver(Protocol):
    def shielded(self, action: Callable[[], None]) -> None: ...

    def began(self) -> None:
        """The first of the call's nodes is about to run."""

    def left(self, slot: Slot, gradient: Tensor | None) -> None:
        """Take a part of an input's gradient. None stands for zeros."""

    def finished(self, tangents: Results) -> None:
        """The call's nodes have run, and these were the gradients of the call's results."""


class InputGradEdges:
    """Where gradients will leave a call that is about to be made."""

    def __init__(self, inputs: Sequence[Any]) -> None:
        self._first = torch._C._autograd._get_sequence_nr()
        self._numbers: dict[object, int] = {
            id(value) if value.grad_fn is None else (value.grad_fn, value.output_nr): number
            for number, value in enumerate(inputs)
            if isinstance(value, Tensor) and value.requires_grad
        }

    @property
    def slots(self) -> set[Slot]:
        return {Slot("input_gradient", number) for number in self._numbers.values()}

    def slot(self, edge: _Edge) -> Slot | None:
        """Return the slot that an edge leads to, or None for an edge within the call."""
        leaf = getattr(edge[0], "variable", None)
        number = self._numbers.get(edge if leaf is None else id(leaf))
        if number is not None:
            return Slot("input_gradient", number)
        if leaf is None and edge[0]._sequence_nr() < self._first:
            raise Unsafe("its gradients bypass its inputs, as they do when it writes to a view")
        return None

    def made(self, tensor: Tensor) -> bool:
        """Say whether the call made the node that takes this tensor's gradient."""
        node: Any = tensor.grad_fn
        return node is not None and node._sequence_nr() >= self._first and _edge(tensor) not in self._numbers


def watch(edges: InputGradEdges, results: Results, listener: GradientObserver) -> bool:
    """Returns whether the call has a backward. Raises `Unsafe` if the gradients cannot be followed."""
    roots = {slot: tensor for slot, tensor in results.items() if edges.made(tensor)}
    if not roots:
        return False
    if find("_dynamo.compiled_autograd:compiled_autograd_enabled") or find("_dynamo.config:compiled_autograd"):
        raise Unsafe("compiled autograd would trace the hooks that watch it")
    # If the program writes to a view, autograd goes straight to the view's base.
    bases = {slot: base for slot, tensor in roots.items() if (base := tensor._base) is not None and edges.made(base)}
    output_edges: dict[_Edge, _OutputGradEdge] = {}
    for slot, tensor in roots.items():
        output_edges.setdefault(_edge(tensor), _OutputGradEdge(slot))
    for slot, base in bases.items():
        if (edge := output_edges.setdefault(_edge(base), _OutputGradEdge(None))).slot is None:
            edge.views.append(_View(slot, roots[slot], base))
    nodes = list(_nodes(output_edges, edges))
    unused = edges.slots - {target for _, _, targets in nodes for target in targets.values()}
    watcher = _Watcher(listener, list(output_edges.values()), unused)
    bits = {node: 1 << number for number, (node, entering, leaving) in enumerate(nodes) if entering or leaving}
    later: dict[Any, int] = {}
    for node, entering, leaving in sorted(nodes, key=lambda each: each[0]._sequence_nr()):
        following = (bits.get(each, 0) | later.get(each, 0) for each, _ in node.next_functions)
        later[node] = functools.reduce(operator.or_, following, 0)
        if entering:
            node.register_prehook(watcher.starting)
        if node in bits:
            hooked = _Hooked(entering, leaving, isinstance(node, BackwardCFunction), bits[node], later[node])
            node.register_hook(functools.partial(watcher.ran, hooked))
    return True


def _edge(tensor: Tensor) -> _Edge:
    return tensor.grad_fn, tensor.output_nr


class _View:
    def __init__(self, slot: Slot, view: Tensor, base: Tensor) -> None:
        self.slot = slot
        self._base_strides = base.stride()
        self._geometry = view.shape, view.stride(), int(view.storage_offset() - base.storage_offset())

    def take(self, gradient: Tensor) -> tuple[Tensor, Tensor]:
        """Splits a gradient of the base into that of the view, and the rest."""
        rest = gradient.new_empty_strided(gradient.shape, self._base_strides).copy_(gradient)
        part = rest.as_strided(*self._geometry).clone()
        rest.as_strided(*self._geometry).zero_()
        return part, rest


class _OutputGradEdge:
    """Where the gradient of a result comes in. If the graph uses that result too, its own share is mixed in."""

    def __init__(self, slot: Slot | None) -> None:
        self.slot = slot
        self.views: list[_View] = []
        self.total: Tensor | None = None
        self.own: list[Tensor] = []

    def tangents(self) -> Iterator[tuple[Slot, Tensor]]:
        if (outer := self.total) is None:
            return
        if self.own:
            own = functools.reduce(torch.add, self.own)
            outer = torch.where(own.isfinite(), outer - own, 0)
        if self.slot:
            yield self.slot, outer
        for view in self.views:
            part, outer = view.take(outer)
            yield view.slot, part


@dataclass
class _Hooked:
    """What is known of a node that has a hook."""

    entering: dict[int, _OutputGradEdge]
    leaving: dict[int, Slot | _OutputGradEdge]
    computes_all: bool
    """A built-in node leaves out the gradients that a pass does not need."""
    bit: int
    later: int
    """The bits of the hooked nodes that run after it."""


def _nodes(
    output_edges: dict[_Edge, _OutputGradEdge], edges: InputGradEdges
) -> Iterator[tuple[Any, dict[int, _OutputGradEdge], dict[int, Slot | _OutputGradEdge]]]:
    """Yield each node of the call, with the gradients of interest that it takes, and those that it gives."""
    entering: dict[Any, dict[int, _OutputGradEdge]] = {}
    for (node, number), edge in output_edges.items():
        entering.setdefault(node, {})[number] = edge
    seen, queue = set(entering), list(entering)
    for node in queue:
        leaving: dict[int, Slot | _OutputGradEdge] = {}
        for number, edge in enumerate(node.next_functions):
            if edge[0] is None:
                continue
            if target := edges.slot(edge) or output_edges.get(edge):
                leaving[number] = target
            elif edge[0] not in seen:
                seen.add(edge[0])
                queue.append(edge[0])
        yield node, entering.get(node, {}), leaving


class _Watcher:
    """The nodes hold it, so it holds no node. It lets go of the call as soon as they have run, and cannot run again."""

    def __init__(self, listener: GradientObserver, output_edges: list[_OutputGradEdge], unused: set[Slot]) -> None:
        self._listener: GradientObserver | None = listener
        self._output_edges = output_edges
        self._unused = unused
        self._pass = -1
        self._is_running = False
        self._awaited = 0
        """The bits of the nodes that the gradients so far have still to reach."""
        self._runs_again = False

    @torch._dynamo.disable  # type: ignore[untyped-decorator]
    def starting(self, gradients: object) -> None:
        if listener := self._listener:
            listener.shielded(lambda: self._begin(listener))

    @torch._dynamo.disable  # type: ignore[untyped-decorator]
    def ran(self, node: _Hooked, given: Sequence[Tensor | None], taken: Sequence[Tensor | None]) -> None:
        if (listener := self._listener) and self._is_running:
            listener.shielded(lambda: self._note(listener, node, given, taken))

    @torch._dynamo.disable  # type: ignore[untyped-decorator]
    def _pass_ended(self) -> None:
        """A pass that needs only some of the gradients leaves nodes out, for which we have waited until now."""
        listener = self._listener
        self._listener = listener if self._runs_again else None
        if listener and self._is_running:
            listener.shielded(lambda: self._finish(listener))

    def _begin(self, listener: GradientObserver) -> None:
        if self._pass != torch._C._current_graph_task_id():
            self._pass, self._is_running = torch._C._current_graph_task_id(), False
            # After `create_graph=True`, gradients come in by way of saved tensors too, where we do not see them.
            self._runs_again = torch._C._autograd._get_current_graph_task_keep_graph() and not torch.is_grad_enabled()
            torch.autograd.Variable._execution_engine.queue_callback(self._pass_ended)
        if not self._is_running:
            self._is_running, self._awaited = True, 0
            self._forget_gradients()
            listener.began()
            for slot in self._unused:
                listener.left(slot, None)

    def _note(
        self, listener: GradientObserver, node: _Hooked, given: Sequence[Tensor | None], taken: Sequence[Tensor | None]
    ) -> None:
        if subclassed := [each for each in tensors_in((given, taken)) if not is_plain(each)]:
            raise Unsafe(f"a gradient is a `{type(subclassed[0]).__name__}`, which cannot be copied safely")
        for number, edge in node.entering.items():
            edge.total = None if (tangent := taken[number]) is None else tangent.detach()
        for number, target in node.leaving.items():
            gradient = given[number]
            if isinstance(target, Slot):
                if gradient is not None or node.computes_all:
                    listener.left(target, gradient)
            elif gradient is not None:
                target.own.append(gradient.detach())
        self._awaited = (self._awaited | node.later) & ~node.bit
        if not self._awaited:
            self._finish(listener)

    def _finish(self, listener: GradientObserver) -> None:
        tangents, self._is_running = self._tangents(), False
        self._forget_gradients()
        listener.finished(tangents)

    def _forget_gradients(self) -> None:
        for edge in self._output_edges:
            edge.total, edge.own = None, []

    def _tangents(self) -> Results:
        tangents: Results = {}
        for edge in self._output_edges:
            for slot, tangent in edge.tangents():
                tangents[slot] = tangents[slot] + tangent if slot in tangents else tangent
        return tangents
