"""Finds the value at each statement, so that any can become an input, and spells inputs without their data."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from torchglass.reduction.script import Input, Script

_MOST_LITERALS = 12


class EagerRun(NamedTuple):
    values: dict[str, Input]
    """Those that can be inputs."""
    operators: dict[str, list[object]]
    """The ATen operators of each statement."""
    draws: bool
    """Whether any value is random."""


class _OperatorLog(TorchDispatchMode):  # type: ignore[no-untyped-call]
    supports_higher_order_operators = True

    def __init__(self, log: list[object]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._log = log

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self._log.append(func)
        return func(*args, **(kwargs or {}))


def run_eagerly(script: Script) -> EagerRun:
    operators: dict[str, list[object]] = {}
    scope: dict[str, Any] = {"torch": torch}
    exec("\n".join(script.definitions_for("\n".join(each.code for each in script.statements))), scope)
    scope |= copy.deepcopy({name: each.value for name, each in script.inputs.items()})
    learners = {name for name, each in script.inputs.items() if each.requires_grad}
    values, state = dict(script.inputs), torch.get_rng_state()
    with torch.no_grad():
        for statement in script.statements:
            code = f"with {', '.join(script.contexts)}: {statement.code}" if script.contexts else statement.code
            with _OperatorLog(operators.setdefault(statement.name, [])):
                exec(code, scope)
            value = scope[statement.name]
            learners |= {statement.name} if statement.names & learners else set()
            if isinstance(value, torch.Tensor):
                learns = statement.name in learners and value.is_floating_point()
                values[statement.name] = Input(copy.deepcopy(value.detach()), requires_grad=learns)
            elif isinstance(value, int | float | torch.Size | torch.dtype):
                values[statement.name] = Input(value, repr(value))
    return EagerRun(values, operators, not torch.equal(state, torch.get_rng_state()))


def recipes(tensor: torch.Tensor) -> Iterator[str]:
    """Yield expressions that may do in the place of a tensor, the plainest first."""
    room = tensor.untyped_storage().nbytes() // tensor.element_size()
    yield _random(tensor, tuple(tensor.shape))
    if room != tensor.numel() or not tensor.is_contiguous():
        layout = f"{tuple(tensor.shape)}, {tensor.stride()}, {tensor.storage_offset()}"
        yield f"{_random(tensor, (room,))}.as_strided({layout})"
    if 0 < tensor.numel() <= _MOST_LITERALS and bool(tensor.isfinite().all()):
        values = tensor.double().round(decimals=3) if tensor.is_floating_point() else tensor
        yield f"torch.tensor({values.tolist()}{_options(tensor)})"


def _random(tensor: torch.Tensor, shape: tuple[int, ...]) -> str:
    if tensor.is_floating_point() or tensor.is_complex():
        is_positive = tensor.is_floating_point() and bool((tensor >= 0).all())
        return f"torch.{'rand' if is_positive else 'randn'}({shape}{_options(tensor)})"
    low, high = (int(tensor.min()), int(tensor.max())) if tensor.numel() else (0, 0)
    if low == high:
        return f"torch.full({shape}, {low}{_options(tensor)})"
    return f"torch.randint({low}, {high + 1}, {shape}{_options(tensor)})"


def _options(tensor: torch.Tensor) -> str:
    dtype = "" if tensor.dtype in (torch.float32, torch.int64) else f", dtype={tensor.dtype}"
    return dtype + ("" if tensor.device.type == "cpu" else f', device="{tensor.device.type}"')
