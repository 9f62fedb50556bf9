"""Keeps what custom operators return in the real call, and gives it to replays, which must not run them again.

So each such call cuts the graph: its operands count as results, and its own results as inputs.
"""

from __future__ import annotations

import contextlib
import math
import threading
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from torchglass import tensors
from torchglass.numerics.replay import isolation, signals, stepper
from torchglass.numerics.replay.memory import Allowance
from torchglass.numerics.replay.stepper import Slot
from torchglass.reproduction.graphs import Position
from torchglass.reproduction.state import States, generator_states
from torchglass.tensors import operators, tensors_in
from torchglass.tensors.operators import Unavailable


@dataclass(eq=False)
class OperatorCall:
    """One real call of a custom operator, with copies of its tensors."""

    op: Any
    arguments: dict[str, Any]
    """As they were before the call."""
    first_operand: int
    """The number of its first tensor among those of all calls."""
    result: Any = None
    written: dict[int, Tensor] = field(default_factory=dict)
    """The operands that it changed, by their index, as it left them."""
    aliases: dict[int, int] = field(default_factory=dict)
    """For each result that is an operand itself, the index of that operand."""
    random: States = field(default_factory=dict)
    """The states of the generators that it drew from, as it left them."""

    @property
    def operands(self) -> dict[Slot, Tensor]:
        numbered = enumerate(tensors_in(self.arguments), self.first_operand)
        return {Slot("operand", number): tensor for number, tensor in numbered}


class OperatorLog:
    """The custom operators that one call of a graph has run, forward and backward."""

    def __init__(self, allowance: Allowance, devices: frozenset[torch.device]) -> None:
        self.calls: list[OperatorCall] = []
        self.missing: str | None = None
        """Why it is not complete, if it is not."""
        self.is_open = False
        self._allowance = allowance
        self._devices = devices
        self._operands = 0

    def open(self) -> None:
        """Note the operators that this thread runs from now on."""
        self.is_open, _current.log = True, weakref.ref(self)

    def before(self, op: Any, args: Any, kwargs: Any) -> tuple[OperatorCall, list[Tensor]]:
        """Returns the call, and its real operands."""
        arguments = operators.bound(op, args, kwargs)
        operands = tensors_in(arguments)
        written = set(map(id, operators.written(op, args, kwargs)))
        # Weights can be large, and the graph's inputs tell if they change.
        moving = [each for each in operands if id(each) in written or not isinstance(each, torch.nn.Parameter)]
        kept = dict(zip(map(id, moving), self._copies(op, moving), strict=True))
        arguments = tensors.mapped(
            Tensor, lambda each: kept[id(each)] if id(each) in kept else each.detach(), arguments
        )
        call = OperatorCall(op, arguments, self._operands)
        call.random = generator_states(self._devices)
        self._operands += len(operands)
        return call, operands

    def after(self, call: OperatorCall, operands: list[Tensor], result: Any) -> None:
        pairs = enumerate(zip(operands, tensors_in(call.arguments), strict=True))
        written = {index: now for index, (now, old) in pairs if not tensors.are_equal(now, old)}
        call.written = dict(zip(written, self._copies(call.op, list(written.values())), strict=True))
        results, indices = tensors_in(result), {id(each): index for index, each in enumerate(operands)}
        call.aliases = {number: indices[id(each)] for number, each in enumerate(results) if id(each) in indices}
        copies = iter(self._copies(call.op, results))
        call.result = tensors.mapped(Tensor, lambda _: next(copies), result)
        states = generator_states(self._devices)
        call.random = {device: now for device, now in states.items() if not torch.equal(now, call.random[device])}
        self.calls.append(call)

    def _copies(self, op: Any, originals: list[Tensor]) -> list[Tensor]:
        if not all(map(tensors.is_plain, originals)):
            raise Unavailable(f"the custom operator `{operators.name_of(op)}` has a tensor that cannot be copied")
        if (copies := self._allowance.copies(originals)) is None:
            name = operators.name_of(op)
            raise Unavailable(f"the tensors of the custom operator `{name}` are too large to keep for every call")
        return copies


class Reuse:
    """Answers the custom operators of one replay from the log of the real call."""

    def __init__(self, log: OperatorLog) -> None:
        self.operands: dict[Slot, Tensor] = {}
        """What the replay passed, where the real call passed `OperatorCall.operands`."""
        self.differentiated: dict[Any, str] = {}
        """The autograd nodes that stand in for the operators' backward, with their names."""
        self.stood_in: Position | None = None
        """The first of those that ran."""
        self._log = log
        self._answered: dict[OperatorCall, list[Tensor]] = {}

    def call(self, op: Any, args: Any, kwargs: Any) -> Any:
        if _is_tracing():  # Some higher-order operators trace their subgraphs, and a backward is compiled late.
            with answered_by(None):
                return op(*args, **kwargs)
        arguments = operators.bound(op, args, kwargs)
        operands = tensors_in(arguments)
        with stepper.unfollowed(), torch.no_grad():
            real = self._match(op, arguments)
        if real not in self._answered:
            with torch.no_grad():
                self._answered[real] = [operand.clone() for operand in operands]
            self.operands |= zip(real.operands, self._answered[real], strict=True)
        if torch.is_grad_enabled() and any(operand.requires_grad for operand in operands) and tensors_in(real.result):
            results = _StandIn.apply(self, real, *operands)  # type: ignore[no-untyped-call]
            self.differentiated |= {each.grad_fn: operators.name_of(op) for each in results if each.grad_fn}
        else:
            results = _repeat(real, operands)
        remaining = iter(results)
        return tensors.mapped(Tensor, lambda _: next(remaining), real.result)

    def _match(self, op: Any, arguments: dict[str, Any]) -> OperatorCall:
        """Find the real call with the nearest operands. A compiler may reorder calls, and merge equal ones."""
        operands = tensors_in(arguments)
        alike = [each for each in self._log.calls if each.op is op and _form(each.arguments) == _form(arguments)]
        candidates = [each for each in alike if each not in self._answered]
        candidates += [
            each
            for each in alike
            if each in self._answered and all(map(tensors.are_equal, self._answered[each], operands))
        ]
        if not candidates or torch._C._are_functorch_transforms_active():
            name = operators.name_of(op)
            raise operators.Unsafe(
                f"the compiled code was not seen to call the custom operator `{name}` as eager does. "
                "A call is dropped if its result is unused, unless the operator declares what it writes to"
            )
        if len(candidates) == 1:
            return candidates[0]
        return min(candidates, key=lambda each: sum(map(_distance, tensors_in(each.arguments), operands)))


def _form(arguments: dict[str, Any]) -> object:
    return tensors.mapped(Tensor, lambda tensor: (tensor.shape, tensor.device), arguments)


def _distance(real: Tensor, replayed: Tensor) -> float:
    first, second = (tensors.as_reals(each).nan_to_num(1e9, 2e9, -2e9) for each in (real, replayed))
    return float((first - second).norm() / (first.norm() + second.norm() + math.ulp(0)))


class _Repetition(operators.Recorded):
    """Has the effects on tensors that the real call had. It takes the operands alone."""

    def __init__(self, real: OperatorCall) -> None:
        self.namespace, self.__name__ = real.op.namespace, operators.name_of(real.op)
        self.changes = list(real.written)
        self._real = real

    def __call__(self, *operands: Tensor) -> list[Tensor]:
        for index, values in self._real.written.items():
            operands[index].data.copy_(values)
        for device, state in self._real.random.items():
            stepper.generators()[device].set_state(state)
        aliases, copies = self._real.aliases, tensors.copies(tensors_in(self._real.result))
        return [operands[aliases[number]] if number in aliases else copy for number, copy in enumerate(copies)]


def _repeat(real: OperatorCall, operands: Any) -> tuple[Tensor, ...]:
    return tuple(stepper.as_one_step(_Repetition(real), tuple(operands), {}))


class _StandIn(torch.autograd.Function):
    """The operator's own backward is the program's code too. This one passes on only what is not finite."""

    @staticmethod
    def forward(context: Any, reuse: Reuse, real: OperatorCall, *operands: Tensor) -> tuple[Tensor, ...]:
        context.reuse = weakref.ref(reuse)
        context.forms = [(each.shape, each.dtype, each.device) for each in operands]
        return _repeat(real, operands)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        reuse = context.reuse()
        reuse.stood_in = reuse.stood_in or stepper.position()
        found = [each.real.masked_fill(each.isfinite(), 0).sum() for each in gradients if tensors.is_inexact(each)]
        value = sum(found, torch.ones(()))
        wanted = zip(context.forms, context.needs_input_grad[2:], strict=True)
        return (
            None,
            None,
            *(
                value.to(device, dtype).expand(shape) if is_wanted else None
                for (shape, dtype, device), is_wanted in wanted
            ),
        )


class _Current(threading.local):
    log: weakref.ref[OperatorLog] | None = None
    answer: Callable[[Any, Any, Any], Any] | None = None


_current = _Current()


@contextlib.contextmanager
def answered_by(answer: Callable[[Any, Any, Any], Any] | None) -> Iterator[None]:
    """Call `answer(op, args, kwargs)` in place of each relayed operator, on this thread."""
    before, _current.answer = _current.answer, answer
    try:
        yield
    finally:
        _current.answer = before


class _Relay:
    """Takes the place of the function through which Python calls an operator. PyTorch hashes the operator by it."""

    def __init__(self, owner: Any) -> None:
        self.function, self._owner = owner._op, owner

    def __hash__(self) -> int:
        return hash(self.function)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.function, name)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        log = _current.log() if _current.log else None
        if _current.answer:
            return _current.answer(_resolved(self._owner, args, kwargs), args, kwargs)
        if not (log and log.is_open) or log.missing or _is_tracing():
            return self.function(*args, **kwargs)
        noted = _guarded(log, _begin, log, self._owner, args, kwargs)
        reference, _current.log = _current.log, None  # The operators that this one calls are a part of it.
        try:
            result = self.function(*args, **kwargs)
        finally:
            _current.log = reference
        if noted:
            _guarded(log, log.after, *noted, result)
        return result


def _is_tracing() -> bool:
    return torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.FAKE) is not None


def _begin(log: OperatorLog, owner: Any, args: Any, kwargs: Any) -> tuple[OperatorCall, list[Tensor]]:
    return log.before(_resolved(owner, args, kwargs), args, kwargs)


def _resolved(owner: Any, args: Any, kwargs: Any) -> Any:
    if isinstance(owner, torch._ops.OpOverload):
        return owner
    overloads = owner.overloads()
    resolve: Any = torch._C._jit_resolve_packet
    return getattr(owner, overloads[0] if len(overloads) == 1 else resolve(owner._qualified_op_name, *args, **kwargs))


@torch._dynamo.disable  # type: ignore[untyped-decorator]
def _guarded(log: OperatorLog, action: Any, *arguments: Any) -> Any:
    """Run a part of the log's work in the middle of the real call, which must not notice."""

    def attempt() -> Any:
        try:
            with isolation.unobserved(), torch.no_grad():
                return action(*arguments)
        except Exception as error:
            is_expected = isinstance(error, Unavailable)
            log.missing = str(error) if is_expected else f"a custom operator's tensors could not be kept ({error})"
            log.calls.clear()
            return None

    return signals.deferred(attempt)


@contextlib.contextmanager
def relayed(packet: Any) -> Iterator[None]:
    """Let logs and replays see the calls of this operator, in each of its overloads."""
    owners = [packet, *(getattr(packet, name) for name in packet.overloads())]
    relays = {owner: _Relay(owner) for owner in owners if not isinstance(owner._op, _Relay)}
    for owner, relay in relays.items():
        owner._op = relay
    try:
        yield
    finally:
        for owner, relay in relays.items():
            if owner._op is relay:
                owner._op = relay.function


# The program may call an operator between graphs, where Dynamo would compile these.
for _function in _Relay.__call__, _Relay.__hash__, _Relay.__getattr__, _is_tracing:
    torch._dynamo.eval_frame.skip_code(_function.__code__)
