"""The modes under which a call was made, and keeping its further runs from being seen or heard."""

from __future__ import annotations

import contextlib
import io
import logging
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

import torch

from torchglass import tensors
from torchglass.dynamo import patches
from torchglass.dynamo.private import find

_saved_tensors_hooks = find("_C:_autograd._top_saved_tensors_default_hooks")


class Modes:
    def __init__(self) -> None:
        self._has_gradients, self._is_inference = torch.is_grad_enabled(), torch.is_inference_mode_enabled()
        devices = filter(torch.is_autocast_enabled, ("cpu", "cuda", "xpu", "mps"))
        self._autocast = {device: torch.get_autocast_dtype(device) for device in devices}

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            if self._is_inference != torch.is_inference_mode_enabled():
                stack.enter_context(torch.inference_mode(self._is_inference))
            stack.enter_context(torch.set_grad_enabled(self._has_gradients))
            for device, dtype in self._autocast.items():
                stack.enter_context(torch.autocast(device, dtype))
            if _saved_tensors_hooks and _saved_tensors_hooks(True):  # A checkpoint around the call counts its tensors.
                stack.enter_context(torch.autograd.graph.saved_tensors_hooks(torch.Tensor.detach, lambda each: each))
            stack.callback(torch.clear_autocast_cache)
            torch.clear_autocast_cache()
            yield


def why_not_here() -> str | None:
    """Say what keeps a call that is about to be made from being tried."""
    if torch._C._functorch.peek_interpreter_stack() is not None:
        return "it is called inside vmap or another function transform"
    if torch._C._len_torch_dispatch_stack():
        return "it is called under a dispatch mode"
    if tensors.is_capturing():
        return "it is called while the program captures a CUDA graph"
    return "it is called during a backward pass" if torch._C._current_graph_task_id() != -1 else None


@contextlib.contextmanager
def silenced() -> Iterator[io.StringIO]:
    """Drop what this thread logs, and keep what it prints."""
    thread, printed = threading.get_ident(), io.StringIO()

    def unless_ours(handle: Callable[..., None], *args: Any) -> None:
        if threading.get_ident() != thread:
            handle(*args)

    output, errors = _Diverted(sys.stdout, printed), _Diverted(sys.stderr, io.StringIO())
    with (
        patches.around(logging.Logger, "callHandlers", unless_ours),
        contextlib.redirect_stdout(output),
        contextlib.redirect_stderr(errors),
    ):
        try:
            yield printed
        finally:
            output.thread = errors.thread = None


class _Diverted:
    """Stands in for a stream. It is that stream for other threads, and for a log handler that holds on to it."""

    def __init__(self, stream: Any, diversion: io.StringIO) -> None:
        self._stream, self._diversion = stream, diversion
        self.thread: int | None = threading.get_ident()

    def write(self, text: str) -> int:
        return int((self._diversion if threading.get_ident() == self.thread else self._stream).write(text))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextlib.contextmanager
def compiler_off() -> Iterator[None]:
    """Also run eagerly whatever compiled functions the call has inside it, and a backward that would be compiled."""
    with torch.compiler.set_stance("force_eager"), find("_dynamo.compiled_autograd:_disable")():
        yield
