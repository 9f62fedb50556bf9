"""Follows a replay one ATen operation at a time, and knows which node of the graph each belongs to."""

from __future__ import annotations

import bisect
import contextlib
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from torchglass.dynamo.numerics import operators


class Slot(NamedTuple):
    """A tensor that enters or leaves a graph. A gradient has the number of the input or output that it belongs to."""

    kind: Literal["input", "output", "input_gradient", "output_gradient"]
    number: int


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


class Stepper(TorchDispatchMode):
    """Subclasses override `step`, whose own use of tensors is not followed."""

    supports_higher_order_operators = True

    def __init_subclass__(cls) -> None:
        """Gives the type checker a signature, which PyTorch's lacks."""
        super().__init_subclass__()  # type: ignore[no-untyped-call]

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._sites: list[tuple[Site | None, object]] = [(None, None)]
        """The sites that are running, each with the autograd node that was running when it began."""
        self._authors: list[tuple[int, Site | None]] = [(-1, None)]
        """From each of autograd's sequence numbers on, the site that created its nodes."""

    def admit(self, slot: Slot, tensor: Tensor) -> None:
        """Called for each tensor that comes from outside, before the graph runs."""

    def step(self, op: Any, args: Any, kwargs: Any) -> Any:
        return op(*args, **kwargs)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        operators.require_harmless(func)  # An opaque function may have hidden it from the graph.
        return self.step(func, args, kwargs or {})

    @property
    def position(self) -> Position:
        """A backward operation has the site that it differentiates, unless it has one of its own."""
        node, (site, began_in) = torch._C._current_autograd_node(), self._sites[-1]
        if node is began_in:  # With gradients enabled, it is a checkpoint's forward that runs again.
            return Position(site, node is not self._sites[0][1] and not torch.is_grad_enabled())
        index = bisect.bisect(self._authors, node._sequence_nr(), key=lambda author: author[0])
        return Position(self._authors[index - 1][1], backward=True)

    @contextlib.contextmanager
    def following(self) -> Iterator[None]:
        # A replay may itself happen inside a node of the program's backward.
        self._sites, _following.stepper = [(None, torch._C._current_autograd_node())], self
        try:
            with self:
                yield
        finally:
            self._sites, _following.stepper = [(None, None)], None

    @contextlib.contextmanager
    def _inside(self, site: Site) -> Iterator[None]:
        self._sites.append((site, torch._C._current_autograd_node()))
        self._authors.append((torch._C._autograd._get_sequence_nr(), site))
        try:
            yield
        finally:
            self._sites.pop()
            self._authors.append((torch._C._autograd._get_sequence_nr(), self._sites[-1][0]))


class _Following(threading.local):
    stepper: Stepper | None = None


_following = _Following()


def as_one_step(op: Any, args: Any, kwargs: Any) -> Any:
    """Call something that does not go through PyTorch's dispatcher, and show it to the stepper if there is one."""
    if _following.stepper is None:
        return op(*args, **kwargs)
    with _disable_current_modes():
        return _following.stepper.step(op, args, kwargs)


def inside(site: Site) -> contextlib.AbstractContextManager[None]:
    """Tells the stepper, if there is one, that this node of the graph is running."""
    return _following.stepper._inside(site) if _following.stepper else contextlib.nullcontext()
