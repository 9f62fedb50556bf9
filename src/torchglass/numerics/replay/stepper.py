"""Follows a replay one ATen operation at a time, and knows which node of the graph each belongs to."""

from __future__ import annotations

import bisect
import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor
from torch.fx import GraphModule
from torch.utils._python_dispatch import _disable_current_modes

from torchglass import tensors
from torchglass.numerics.replay import randomness
from torchglass.numerics.replay.randomness import Generators
from torchglass.reproduction.graphs import Position, Site
from torchglass.tensors import bounds, operators
from torchglass.tensors.modes import PlainMode


class Slot(NamedTuple):
    """A tensor that enters or leaves a graph. A gradient has the number of the input or output that it belongs to.

    An operand is a tensor that is passed to a custom operator.
    """

    kind: Literal["input", "output", "input_gradient", "output_gradient", "operand"]
    number: int


class Stepper(PlainMode):
    """Subclasses override `step`, whose own use of tensors is not followed."""

    def __init__(self) -> None:
        super().__init__()
        self._sites: list[tuple[Site | None, object]] = [(None, None)]
        """The sites that are running, each with the autograd node that was running when it began."""
        self._authors: list[tuple[int, Site | None]] = [(-1, None)]
        """From each of autograd's sequence numbers on, the site that created its nodes."""

    def admit(self, slot: Slot, tensor: Tensor) -> None:
        """Take note of a tensor that comes from outside, before the graph runs."""

    def step(self, op: Any, args: Any, kwargs: Any) -> Any:
        return run(op, args, kwargs)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        _require_repeatable(func)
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
    def following(self, generators: Generators) -> Iterator[None]:
        before = _following.stepper, _following.generators
        # A replay may itself happen inside a node of the program's backward.
        self._sites, _following.stepper = [(None, torch._C._current_autograd_node())], self
        _following.generators = generators
        try:
            with self:
                yield
        finally:
            self._sites = [(None, None)]
            _following.stepper, _following.generators = before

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
    generators = Generators({})


_following = _Following()


@functools.cache
def _require_repeatable(op: Any) -> None:
    """Compiled code may call an operator that the graph does not show, or call it from C++."""
    operators.require_harmless(op)
    if operators.is_custom(op):
        raise operators.Unsafe(f"the custom operator `{operators.name_of(op)}` would have to run again")


def run(op: Any, args: Any, kwargs: Any) -> Any:
    """Run one step with the replay's own generators, which its inner operations get too."""
    if isinstance(op, torch._ops.OpOverload):
        bounds.require_in_range(op, args, kwargs)
        return (
            generators().draw(op, args, kwargs, Stepper()) if operators.draws(op, args, kwargs) else op(*args, **kwargs)
        )
    if not isinstance(op, torch._ops.HigherOrderOperator):
        with Stepper():
            return op(*args, **kwargs)
    if operators.name_of(op) == "run_and_save_rng_state":
        return generators()[randomness.device_of(args, kwargs)].get_state(), run(args[0], args[1:], kwargs)
    if operators.name_of(op) == "run_with_rng_state":
        with Stepper().following(Generators({randomness.device_of(args[2:], kwargs): args[0]})):
            return args[1](*args[2:], **kwargs)
    return op(*tensors.mapped(GraphModule, _with_own_generators, args), **kwargs)


def _with_own_generators(subgraph: GraphModule) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        with Stepper():
            return subgraph(*args, **kwargs)

    return call


def generators() -> Generators:
    """Return the generators of the replay that is running on this thread."""
    return _following.generators


def position() -> Position:
    assert _following.stepper is not None
    return _following.stepper.position


def unfollowed() -> contextlib.AbstractContextManager[None]:
    return _disable_current_modes()


def as_one_step(op: Any, args: Any, kwargs: Any) -> Any:
    """Call something that does not go through PyTorch's dispatcher, and show it to the stepper if there is one."""
    if _following.stepper is None:
        return op(*args, **kwargs)
    with _disable_current_modes():
        return _following.stepper.step(op, args, kwargs)


def inside(site: Site) -> contextlib.AbstractContextManager[None]:
    """Tells the stepper, if there is one, that this node of the graph is running."""
    return _following.stepper._inside(site) if _following.stepper else contextlib.nullcontext()
