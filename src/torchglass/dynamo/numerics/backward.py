"""Sees the gradients that enter and leave one call of a graph, through hooks on the autograd nodes that it made.

Adding nodes of our own would be simpler, but would change `grad_fn` and the order in which gradients are summed.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.autograd.function import BackwardCFunction

from torchglass.dynamo.numerics.calls import Results
from torchglass.dynamo.numerics.operators import Unsafe
from torchglass.dynamo.numerics.stepper import Slot
from torchglass.dynamo.private import find

_Edge = tuple[Any, int]
"""An autograd node, and which of its incoming gradients."""


class Listener(Protocol):
    def shielded(self, action: Callable[[], None]) -> None: ...

    def left(self, slot: Slot, gradient: Tensor | None) -> None:
        """A part of an input's gradient. None stands for zeros."""

    def finished(self, tangents: Results) -> None:
        """The backward pass is over, and these were the gradients of the call's results."""


class Entrances:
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
        """None for an edge within the call."""
        leaf = getattr(edge[0], "variable", None)
        number = self._numbers.get(edge if leaf is None else id(leaf))
        if number is not None:
            return Slot("input_gradient", number)
        if leaf is None and edge[0]._sequence_nr() < self._first:
            raise Unsafe("its gradients bypass its inputs, as they do when it writes to a view")
        return None

    def made(self, tensor: Tensor) -> bool:
        """Whether the call made the node that takes this tensor's gradient."""
        node: Any = tensor.grad_fn
        return node is not None and node._sequence_nr() >= self._first and _edge(tensor) not in self._numbers


def watch(entrances: Entrances, results: Results, listener: Listener) -> None:
    """Raises `Unsafe` if the gradients cannot be followed."""
    roots = {slot: tensor for slot, tensor in results.items() if entrances.made(tensor)}
    if not roots:
        return
    if find("_dynamo.compiled_autograd:compiled_autograd_enabled") or find("_dynamo.config:compiled_autograd"):
        raise Unsafe("compiled autograd would trace the hooks that watch it")
    # If the program writes to a view, autograd goes straight to the view's base.
    bases = {
        slot: base for slot, tensor in roots.items() if (base := tensor._base) is not None and entrances.made(base)
    }
    doors: dict[_Edge, _Door] = {}
    for slot, tensor in roots.items():
        doors.setdefault(_edge(tensor), _Door(slot))
    for slot, base in bases.items():
        if (door := doors.setdefault(_edge(base), _Door(None))).slot is None:
            door.views.append(_View(slot, roots[slot], base))
    nodes = list(_nodes(doors, entrances))
    unused = entrances.slots - {target for _, _, targets in nodes for target in targets.values()}
    watcher = _Watcher(listener, list(doors.values()), unused)
    for node, entering, leaving in nodes:
        node.register_hook(functools.partial(watcher.ran, entering, leaving, isinstance(node, BackwardCFunction)))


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


class _Door:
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


_Hooked = tuple[Any, dict[int, _Door], dict[int, Slot | _Door]]


def _nodes(doors: dict[_Edge, _Door], entrances: Entrances) -> Iterator[_Hooked]:
    """Each node that needs a hook, with the gradients of interest that it takes, and those that it gives."""
    entering: dict[Any, dict[int, _Door]] = {}
    for (node, number), door in doors.items():
        entering.setdefault(node, {})[number] = door
    seen, queue = set(entering), list(entering)
    for node in queue:
        leaving: dict[int, Slot | _Door] = {}
        for number, edge in enumerate(node.next_functions):
            if edge[0] is None:
                continue
            if target := entrances.slot(edge) or doors.get(edge):
                leaving[number] = target
            elif edge[0] not in seen:
                seen.add(edge[0])
                queue.append(edge[0])
        if leaving or node in entering:
            yield node, entering.get(node, {}), leaving


class _Watcher:
    """The nodes hold it, so it holds no node, and lets go of the call once they cannot run again."""

    def __init__(self, listener: Listener, doors: list[_Door], unused: set[Slot]) -> None:
        self._listener: Listener | None = listener
        self._doors = doors
        self._unused = unused
        self._pass = -1

    @torch._dynamo.disable  # type: ignore[untyped-decorator]
    def ran(self, *arguments: Any) -> None:
        if listener := self._listener:
            listener.shielded(lambda: self._note(listener, *arguments))

    def _note(
        self,
        listener: Listener,
        entering: dict[int, _Door],
        leaving: dict[int, Slot | _Door],
        computes_all: bool,
        given: Sequence[Tensor | None],
        taken: Sequence[Tensor | None],
    ) -> None:
        if self._pass != torch._C._current_graph_task_id():
            self._pass = torch._C._current_graph_task_id()
            # After `create_graph=True`, gradients come in by way of saved tensors too, where we do not see them.
            again = torch._C._autograd._get_current_graph_task_keep_graph() and not torch.is_grad_enabled()
            torch.autograd.Variable._execution_engine.queue_callback(functools.partial(self._end, listener, again))
            for slot in self._unused:
                listener.left(slot, None)
        for number, door in entering.items():
            door.total = None if (tangent := taken[number]) is None else tangent.detach()
        for number, target in leaving.items():
            gradient = given[number]
            if isinstance(target, Slot):
                if gradient is not None or computes_all:  # A built-in node leaves out what this pass does not need.
                    listener.left(target, gradient)
            elif gradient is not None:
                target.own.append(gradient.detach())

    @torch._dynamo.disable  # type: ignore[untyped-decorator]
    def _end(self, listener: Listener, again: bool) -> None:
        listener.shielded(lambda: listener.finished(self._tangents()))
        self._listener = listener if again else None
        for door in self._doors:
            door.total, door.own = None, []

    def _tangents(self) -> Results:
        tangents: Results = {}
        for door in self._doors:
            for slot, tangent in door.tangents():
                tangents[slot] = tangents[slot] + tangent if slot in tangents else tangent
        return tangents
