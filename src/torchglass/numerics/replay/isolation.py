"""Keeps a replay apart from the program: its modes, hooks, random stream, counters and logs."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import itertools
import logging
import sys
import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch._dynamo import convert_frame, utils
from torch.utils._python_dispatch import _disable_current_modes

from torchglass.dynamo.trace import muted
from torchglass.numerics.replay import randomness, signals, silence

_SERIAL_NUMBERS = (("_functorch.aot_autograd", "AOT_COUNTER"), ("_inductor.compile_fx", "_graph_counter"))


@dataclass(frozen=True)
class GlobalState:
    """What a graph depends on besides its inputs, and may leave changed."""

    grad: bool
    inference: bool
    autocast: dict[str, tuple[bool, torch.dtype]]
    random: randomness.States

    @classmethod
    def now(cls, devices: Iterable[torch.device]) -> GlobalState:
        random = {device: randomness.global_state(device) for device in devices}
        kinds = {device.type for device in random}
        autocast = {kind: (torch.is_autocast_enabled(kind), torch.get_autocast_dtype(kind)) for kind in kinds}
        return cls(torch.is_grad_enabled(), torch.is_inference_mode_enabled(), autocast, random)

    def seeded(self, seed: int) -> GlobalState:
        random = {device: torch.Generator(device).manual_seed(seed).get_state() for device in self.random}
        return dataclasses.replace(self, random=random)

    def same_stream(self, other: GlobalState) -> bool:
        return all(torch.equal(state, other.random[device]) for device, state in self.random.items())

    @contextlib.contextmanager
    def restored(self) -> Iterator[None]:
        """Go back to these modes for a while. The global generators are left alone."""
        present, caches, depth = self._modes_now(), torch.is_autocast_cache_enabled(), _autocast_depth()
        try:
            with torch.inference_mode(self.inference), torch.autograd.set_multithreading_enabled(False):
                torch.set_autocast_cache_enabled(False)  # The program's cache must not hold on to our copies.
                self._install()
                yield
        finally:
            torch.set_autocast_cache_enabled(caches)
            present._install()
            while (excess := _autocast_depth() - depth) != 0:  # The graph failed inside an autocast block.
                torch.autocast_decrement_nesting() if excess > 0 else torch.autocast_increment_nesting()

    def _modes_now(self) -> GlobalState:
        autocast = {kind: (torch.is_autocast_enabled(kind), torch.get_autocast_dtype(kind)) for kind in self.autocast}
        return GlobalState(torch.is_grad_enabled(), torch.is_inference_mode_enabled(), autocast, {})

    def _install(self) -> None:
        torch._C._set_grad_enabled(self.grad)
        for kind, (enabled, dtype) in self.autocast.items():
            torch.set_autocast_enabled(kind, enabled)
            torch.set_autocast_dtype(kind, dtype)


def _autocast_depth() -> int:
    torch.autocast_increment_nesting()
    return torch.autocast_decrement_nesting()


@contextlib.contextmanager
def unobserved() -> Iterator[None]:
    """Hide our use of tensors from the program's modes, such as a FLOP counter, and from its warnings."""
    with silence.silenced(), torch._C.DisableTorchFunctionSubclass(), contextlib.ExitStack() as undo:
        if torch._C._len_torch_dispatch_stack():
            undo.enter_context(_disable_current_modes())
        while torch._C._len_torch_function_stack():
            undo.callback(torch._C._push_on_torch_function_stack, torch._C._pop_torch_function_stack())
        yield


def let_signals_in() -> None:
    """Call this between replays. Raises `Interrupted` if the check is to end, since a signal handler has raised."""
    if not convert_frame.compile_lock._is_owned():  # type: ignore[attr-defined]
        with silence.audible():
            signals.run_pending_handlers()


@contextlib.contextmanager
def replaying(state: GlobalState) -> Iterator[None]:
    """Restore the conditions of an earlier call. Use it within `unobserved`."""
    with contextlib.ExitStack() as undo:
        undo.enter_context(state.restored())
        undo.enter_context(torch.autograd.set_detect_anomaly(False))
        autograd: Any = torch._C._autograd
        # A checkpoint around the compiled function counts the tensors that are saved.
        while hooks := autograd._top_saved_tensors_default_hooks(True):
            autograd._pop_saved_tensors_default_hooks()
            undo.callback(autograd._push_saved_tensors_default_hooks, *hooks)
        yield


@contextlib.contextmanager
def off_the_record() -> Iterator[None]:
    """Use the compiler without showing in its trace, its counters or the numbers that it gives to graphs."""
    thread, trace = threading.get_ident(), logging.getLogger("torch.__trace")

    def is_the_programs(record: logging.LogRecord) -> bool:
        # A file's name is logged only once, and later records refer to it.
        return threading.get_ident() != thread or "str" in getattr(record, "metadata", ())

    with convert_frame.compile_lock, contextlib.ExitStack() as undo:
        undo.enter_context(silence.remembering_what_was_shown())
        undo.enter_context(randomness.not_rewinding())
        undo.enter_context(muted())
        trace.addFilter(is_the_programs)
        undo.callback(trace.removeFilter, is_the_programs)
        tables: list[dict[str, Any]] = [utils.counters, utils.compilation_time_metrics]
        for table in tables:
            undo.callback(table.update, copy.deepcopy(table))
            undo.callback(table.clear)
        metrics = getattr(sys.modules.get("torch._inductor.metrics"), "__dict__", {})
        undo.callback(metrics.update, {name: value for name, value in metrics.items() if type(value) is int})
        for owner, name in ((sys.modules.get(f"torch.{module}"), name) for module, name in _SERIAL_NUMBERS):
            if hasattr(owner, name):
                undo.callback(setattr, owner, name, getattr(owner, name))
                setattr(owner, name, itertools.count(10**6))
        yield
