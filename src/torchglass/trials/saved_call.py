"""One call with all that it can reach, which can be run any number of times from the same state."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from torchglass import tensors
from torchglass.dump.text import one_line
from torchglass.interrupts import reraise_if_from_signal
from torchglass.profiling import autograd, clock
from torchglass.tensors import operators, walking
from torchglass.tensors.modes import PlainMode
from torchglass.tensors.stores import Store
from torchglass.trials import outcomes, surroundings
from torchglass.trials.backward import Backward
from torchglass.trials.memory import Memory, key_of
from torchglass.trials.outcomes import GRADIENT, RESULT, Changes, Key, Leaf, Outcome
from torchglass.trials.ranks import Ranks
from torchglass.trials.state import Reached, State, Unrepeatable


class Candidate(NamedTuple):
    """One way to run a call."""

    function: Callable[..., Any]
    context: Callable[[], contextlib.AbstractContextManager[Any]] = contextlib.nullcontext

    @classmethod
    def eager(cls, function: Callable[..., Any]) -> Candidate:
        return cls(function, surroundings.compiler_off)


class Made(Unrepeatable):
    """The first run could not be taken back, so it has to count as the program's own call."""

    def __init__(self, reason: str, result: object, printed: str) -> None:
        super().__init__(reason)
        self.result, self.printed = result, printed


class Spoiled(Unrepeatable):
    """A run has changed the program's state in a way that cannot be taken back."""


class SavedCall:
    def __init__(
        self, target: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], folder: str | None = None
    ) -> None:
        """`target` is the function as it is without the compiler. Large copies go into a file in `folder`."""
        self.target, self.args, self.kwargs = target, args, kwargs
        self.store, self.modes = Store(folder), surroundings.Modes()
        self.state = State([*_named(target, args, kwargs), ("the function", target)], self.store)
        clock.note(tensor for _, tensor in self.state.tensors)
        self.ranks = Ranks()
        self.differentiated: Collection[str] | None = ()
        """The names of the results that the backward starts from. None stands for all."""
        self.before: dict[Key, Leaf] = {}
        """What the places that any run wrote to held before."""
        self._cotangents: dict[object, Tensor] = {}
        self._written: set[Reached] = set()
        self._written_storages: set[int] = set()
        self._runs = 0

    def run(self, candidate: Candidate, mode: PlainMode | None = None, only: Collection[Key] | None = None) -> Outcome:
        """Run the call with its backward, keep all that came of it or `only` some, and restore the state.

        The first run must be eager, since it shows what the call writes. Raises `Unrepeatable`.
        """
        self._runs += 1
        is_first, leaves, error = self._runs == 1, {}, None
        if is_first:
            self.state.memory.watch_the_rest()
        guard = _Guard(self.state.memory, self.ranks.may_communicate)
        is_guarded = is_first and not (self.state.memory.is_all_copied and self.ranks.may_communicate)
        with surroundings.silenced() as printed, self.modes.entered(), candidate.context():
            try:
                with (guard if is_guarded else mode) or contextlib.nullcontext():
                    first_node = autograd.sequence_number()
                    result = candidate.function(*self.args, **self.kwargs)
                    if reason := guard.collective or self._obstacle():
                        raise Made(reason, result, printed.getvalue()) if is_first else Spoiled(reason)
                    guard.is_in_backward = True
                    backward = self.backward_of(result, first_node)
                    with backward.without_earlier_gradients():
                        gradients = backward.run()
                leaves = self._leaves(result, gradients)
            except (Made, Spoiled):
                raise
            except Unrepeatable:
                self.state.restore()
                raise
            except Exception as raised:
                reraise_if_from_signal(raised)
                if reason := self._obstacle():
                    raise Spoiled(reason) from None
                error = one_line(f"{type(raised).__name__}: {raised}", 200)
            return self._finish(Outcome(leaves, self.state.randomness(), error), only)

    def _obstacle(self) -> str | None:
        try:
            self.state.require_restorable()
        except Unrepeatable as reason:
            return str(reason)
        return None

    def _finish(self, outcome: Outcome, only: Collection[Key] | None) -> Outcome:
        with torch._C.DisableTorchFunction():
            changes = Changes(self.state)
            lost = self.state.memory.lost(changes.storages)
            outcome.leaves.update(changes.leaves())
            outcome = outcome.kept(self.store, only)
            self._written.update(each for each, _ in changes.objects)
            self._written_storages |= changes.storages
            self.restore_written()
            self.before.update(changes.leaves())
        if name := next((each.name for each, tensor in self.state.tensors if key_of(tensor) in lost), None):
            raise Spoiled(f"it writes to {name}, which was too large to be saved in advance")
        return outcome

    @property
    def writes(self) -> bool:
        return bool(self._written or self._written_storages)

    def restore_written(self) -> None:
        """Put back what runs have been seen to write. That is much quicker than looking at everything."""
        self.state.restore(self._written, self._written_storages)

    def backward_of(self, result: object, first_node: int) -> Backward:
        wanted = self.differentiated
        outputs = differentiable(result, self.state.objects) if wanted is None or wanted else {}
        chosen = {name: each for name, each in outputs.items() if wanted is None or name in wanted}
        return Backward(chosen, first_node, self._cotangents)

    def _leaves(self, result: object, gradients: list[tuple[Any, Tensor]]) -> dict[Key, Leaf]:
        old = self.state.objects
        with torch._C.DisableTorchFunction():
            leaves = dict(outcomes.leaves_of(result, Key(RESULT, "result"), old))
            inputs = (each for each in old.values() if isinstance(each.value, Tensor) and each.value.grad_fn)
            by_edge = {(each.value.grad_fn, each.value.output_nr): each for each in inputs}
            for source, gradient in gradients:
                # A leaf that the call made itself is another one in each run.
                if reached := old.get(id(source)) if isinstance(source, Tensor) else by_edge.get(source):
                    leaves.update(outcomes.leaves_of(gradient, Key(GRADIENT, reached.name, id(reached)), {}))
        return leaves


def differentiable(result: object, old: Collection[object] = ()) -> dict[str, Tensor]:
    """Find the tensors in a result that have a gradient, by their names."""
    found, pending, seen = {}, [("result", result)], set(old)
    for name, value in pending:
        if isinstance(value, Tensor):
            if value.requires_grad:
                found[name] = value
        elif id(value) not in seen and not isinstance(value, torch.nn.Module) and (parts := walking.contents_of(value)):
            seen.add(id(value))
            pending += ((name + label, part) for label, part in parts.labelled())
    return found


def _named(target: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Iterator[tuple[str, object]]:
    code = getattr(inspect.unwrap(getattr(getattr(target, "__self__", None), "forward", target)), "__code__", None)
    names = [name for name in code.co_varnames[: code.co_argcount] if name != "self"] if code else []
    if code and code.co_varnames[:1] == ("self",) and not hasattr(target, "__self__"):
        names.insert(0, "self")
    for index, value in enumerate(args):
        yield names[index] if index < len(names) else f"args[{index}]", value
    yield from kwargs.items()


class _Guard(PlainMode):
    """Has large tensors copied before they are written, and notices a collective that other ranks would not repeat."""

    def __init__(self, memory: Memory, may_communicate: bool) -> None:
        super().__init__()
        self._memory, self._may_communicate = memory, may_communicate
        self.collective: str | None = None
        self.is_in_backward = False

    def step(self, op: Any, args: Any, kwargs: Any) -> Any:
        if operators.is_collective(op) and not self._may_communicate:
            self.collective = f"it runs the collective {operators.name_of(op)}, and not all ranks make this call"
            if self.is_in_backward:
                raise Unrepeatable(self.collective)
        # The schemas of collectives do not say what they write.
        written = (
            tensors.tensors_in((args, kwargs)) if operators.is_collective(op) else operators.written(op, args, kwargs)
        )
        for tensor in written:
            self._memory.before_writing(tensor)
        return op(*args, **kwargs)
