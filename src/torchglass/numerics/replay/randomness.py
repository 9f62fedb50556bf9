"""Gives a replay generators of its own. Rewinding a global one would make other threads draw the same numbers twice."""

from __future__ import annotations

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from torchglass.dynamo import patches
from torchglass.reproduction.state import States, generator_state
from torchglass.tensors import operators, tensors_in
from torchglass.tensors.operators import Unsafe

_HARMLESS_THREADS = ("tqdm.", "torch._inductor.", "torch.utils.data._utils.pin_memory", "multiprocessing.queues")


def is_only_thread() -> bool:
    """Say whether no other thread could draw. Those that compile, draw progress bars or move batches do not."""
    harmless = {threading.current_thread()}
    harmless |= {thread for thread in threading.enumerate() if _runs(thread).startswith(_HARMLESS_THREADS)}
    compiler = getattr(sys.modules.get("torch._inductor.async_compile"), "AsyncCompile", None)
    if compiler and compiler.pool.cache_info().currsize:
        harmless |= compiler.pool()._threads
    return sys._current_frames().keys() <= {thread.ident for thread in harmless}


def _runs(thread: threading.Thread) -> str:
    """Return the module of the thread's function."""
    return str(getattr(getattr(thread, "_target", None) or type(thread), "__module__", ""))


def device_of(args: Any, kwargs: Any) -> torch.device:
    """Return the device whose generator an operation would draw from."""
    if kwargs.get("device") is not None:
        return torch.empty(0, device=kwargs["device"]).device  # With its index.
    return next((tensor.device for tensor in tensors_in((args, kwargs))), torch.device("cpu"))


class Generators:
    """Private copies of the global generators, made when they are first used."""

    def __init__(self, states: States) -> None:
        self._first = states
        self._generators: dict[torch.device, torch.Generator] = {}

    def __getitem__(self, device: torch.device) -> torch.Generator:
        if device not in self._generators:
            state = self._first[device] if device in self._first else generator_state(device)
            self._generators[device] = torch.Generator(device).set_state(state)
        return self._generators[device]

    @property
    def states(self) -> States:
        return {each: self[each].get_state() if each in self._generators else old for each, old in self._first.items()}

    def draw(self, op: Any, args: Any, kwargs: Any, inside: contextlib.AbstractContextManager[object]) -> Any:
        """Run an operator that takes random numbers. The mode `inside` sends the operators that it calls back here."""
        device, name = device_of(args, kwargs), operators.name_of(op)
        names = [argument.name for argument in op._schema.arguments]
        if "generator" in names:
            if operators.bound(op, args, kwargs)["generator"] is not None:
                raise Unsafe(f"`{name}` draws from the program's own generator")
            index = names.index("generator")
            by_name = dict(zip(names[index:], args[index:], strict=False))
            return op(*args[:index], **by_name | kwargs | {"generator": self[device]})
        if name.startswith("rand") or op.namespace != "aten":  # These are made of operators that take a generator.
            key = getattr(torch._C.DispatchKey, torch._C._dispatch_key_for_device(device.type))
            with inside:
                return op.redispatch(torch._C.DispatchKeySet(key), *args, **kwargs)
        if op is torch.ops.aten.native_dropout.default and (device.type == "cpu" or not is_only_thread()):
            return _dropout(args[0], args[1], self[device])
        if not is_only_thread():
            raise Unsafe(f"`{name}` can draw only from the global generator, which another thread may be using")
        with self._lent(device):
            return op(*args, **kwargs)

    @contextlib.contextmanager
    def _lent(self, device: torch.device) -> Iterator[None]:
        """Put the private state into the global generator for a while. No other thread is there to see it."""
        own = generator_state(device)
        try:
            _set_generator_state(device, self[device].get_state())
            yield
            self[device].set_state(generator_state(device))
        finally:
            _set_generator_state(device, own)


def _set_generator_state(device: torch.device, state: Tensor) -> None:
    if device.type == "cpu":
        torch.set_rng_state(state)
    else:
        torch.get_device_module(device).set_rng_state(state, device)


def _dropout(tensor: Tensor, probability: float, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """Draws the same numbers as `native_dropout` does on the CPU."""
    mask = torch.empty_like(tensor, dtype=torch.bool)
    mask.bernoulli_(1 - probability, generator=generator)
    return tensor.mul(mask).mul_(0 if probability == 1 else 1 / (1 - probability)), mask


@contextlib.contextmanager
def not_rewinding() -> Iterator[None]:
    """The compiler saves and restores the global generators. On this thread, let it restore only if it is alone."""
    thread = threading.get_ident()

    def unless_shared(restore: Callable[..., None], *args: Any, **kwargs: Any) -> None:
        if threading.get_ident() != thread or is_only_thread():
            restore(*args, **kwargs)

    with contextlib.ExitStack() as undo:
        for owner in torch, torch.random, torch.cuda:
            undo.enter_context(patches.around(owner, "set_rng_state", unless_shared))
        yield
