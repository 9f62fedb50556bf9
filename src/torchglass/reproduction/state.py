"""Reads what a graph depends on besides its inputs, to put it in force again or to write it into a script."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes

from torchglass.dynamo.private import find

States = Mapping[torch.device, Tensor]
"""The state of each device's generator."""

_FULL_PRECISION = ("none", "ieee")


@dataclass(frozen=True)
class Modes:
    """Holds the switches for gradients and autocast. A graph may leave them changed."""

    grad: bool
    inference: bool
    autocast: dict[torch.device, tuple[bool, torch.dtype]]

    @classmethod
    def now(cls, devices: Iterable[torch.device]) -> Modes:
        autocast = {at: (torch.is_autocast_enabled(at.type), torch.get_autocast_dtype(at.type)) for at in devices}
        return cls(torch.is_grad_enabled(), torch.is_inference_mode_enabled(), autocast)

    def contexts(self) -> Iterator[str]:
        """Yield the context managers that bring a script into these modes."""
        kinds = {device.type: dtype for device, (is_enabled, dtype) in self.autocast.items() if is_enabled}
        yield from (f'torch.autocast("{kind}", {kinds[kind]})' for kind in sorted(kinds))
        if self.inference or not self.grad:
            yield "torch.inference_mode()" if self.inference else "torch.no_grad()"

    @contextlib.contextmanager
    def restored(self) -> Iterator[None]:
        present, caches, depth = Modes.now(self.autocast), torch.is_autocast_cache_enabled(), _autocast_depth()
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

    def _install(self) -> None:
        torch._C._set_grad_enabled(self.grad)
        for device, (is_enabled, dtype) in self.autocast.items():
            torch.set_autocast_enabled(device.type, is_enabled)
            torch.set_autocast_dtype(device.type, dtype)


def _autocast_depth() -> int:
    torch.autocast_increment_nesting()
    return torch.autocast_decrement_nesting()


@contextlib.contextmanager
def outside_modes() -> Iterator[None]:
    """Hide our use of tensors from the program's dispatch and function modes, such as a FLOP counter."""
    with torch._C.DisableTorchFunctionSubclass(), contextlib.ExitStack() as undo:
        if torch._C._len_torch_dispatch_stack():
            undo.enter_context(_disable_current_modes())
        while torch._C._len_torch_function_stack():
            undo.callback(torch._C._push_on_torch_function_stack, torch._C._pop_torch_function_stack())
        yield


def generator_state(device: torch.device) -> Tensor:
    return torch.get_rng_state() if device.type == "cpu" else torch.get_device_module(device).get_rng_state(device)


def generator_states(devices: Iterable[torch.device]) -> States:
    return {device: generator_state(device) for device in devices}


def are_same(first: States, second: States) -> bool:
    return all(torch.equal(state, second[device]) for device, state in first.items())


def arithmetic_settings() -> list[str]:
    """Return statements that make another process round as this one does now, as with TF32."""
    reductions = (f"allow_{each}_reduced_precision_reduction" for each in ("fp16", "bf16"))
    matmul = torch.backends.cuda.matmul
    lines = [f"torch.backends.cuda.matmul.{name} = False" for name in reductions if not getattr(matmul, name)]
    if torch.are_deterministic_algorithms_enabled():
        only_warns = torch.is_deterministic_algorithms_warn_only_enabled()
        lines.append(f"torch.use_deterministic_algorithms(True{', warn_only=True' if only_warns else ''})")
    try:
        precision, allows_tf32 = torch.get_float32_matmul_precision(), torch.backends.cudnn.allow_tf32
    except RuntimeError:  # These raise once the program has used `fp32_precision`, their successor.
        return [*lines, *_precisions()]
    lines += [] if precision == "highest" else [f"torch.set_float32_matmul_precision({precision!r})"]
    return lines + ([] if allows_tf32 else ["torch.backends.cudnn.allow_tf32 = False"])


def _precisions() -> Iterable[str]:
    for path in ("cuda.matmul", "cudnn.conv", "cudnn.rnn", "mkldnn.matmul", "mkldnn.conv", "mkldnn.rnn"):
        library, kind = path.split(".")
        value = getattr(getattr(torch.backends, library), kind).fp32_precision
        if value not in (("tf32",) if library == "cudnn" else _FULL_PRECISION):
            yield f"torch.backends.{path}.fp32_precision = {value!r}"


def inductor_settings() -> dict[str, Any]:
    config = find("_inductor.config")
    # Reading a deprecated one gives a warning, and uses up the one warning that the program would get.
    current = (key for key, entry in config._config.items() if not getattr(entry, "deprecated", False))
    return {key: getattr(config, key) for key in current if hasattr(config, key)}
