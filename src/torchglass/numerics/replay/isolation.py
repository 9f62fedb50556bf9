"""Keeps a replay apart from the program: its modes, hooks, random stream, counters and logs."""

from __future__ import annotations

import contextlib
import copy
import itertools
import logging
import sys
import threading
from collections.abc import Iterator
from typing import Any

import torch
from torch._dynamo import convert_frame, utils

from torchglass.dynamo.trace import muted
from torchglass.numerics.replay import randomness, signals, silence
from torchglass.reproduction.state import Modes, outside_modes

_SERIAL_NUMBERS = (("_functorch.aot_autograd", "AOT_COUNTER"), ("_inductor.compile_fx", "_graph_counter"))


@contextlib.contextmanager
def unobserved() -> Iterator[None]:
    """Hide our use of tensors from the program's modes, such as a FLOP counter, and from its warnings."""
    with silence.silenced(), outside_modes():
        yield


def let_signals_in() -> None:
    """Call this between replays. Raises `Interrupted` if the check is to end, since a signal handler has raised."""
    if not convert_frame.compile_lock._is_owned():  # type: ignore[attr-defined]
        with silence.audible():
            signals.run_pending_handlers()


@contextlib.contextmanager
def replaying(modes: Modes) -> Iterator[None]:
    """Restore the conditions of an earlier call. Use it within `unobserved`."""
    with contextlib.ExitStack() as undo:
        undo.enter_context(modes.restored())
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
