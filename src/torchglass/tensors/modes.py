"""Defines the base of the dispatch modes under which graphs and the user's own code run again."""

from __future__ import annotations

from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode


class PlainMode(TorchDispatchMode):
    """Shows `step` each operation on plain tensors. A subclass such as DTensor first turns its own into those."""

    supports_higher_order_operators = True

    def __init_subclass__(cls) -> None:
        """Gives the type checker a signature, which PyTorch's lacks."""
        super().__init_subclass__()  # type: ignore[no-untyped-call]

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if isinstance(func, torch._ops.OpOverload) and any(map(_has_own_dispatch, types)):
            return NotImplemented
        return self.step(func, args, kwargs or {})

    def step(self, op: Any, args: Any, kwargs: Any) -> Any:
        raise NotImplementedError


def _has_own_dispatch(kind: Any) -> bool:
    return kind.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__
