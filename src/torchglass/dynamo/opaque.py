"""`torch.compiler.disable` for a module that must not import PyTorch, and with no frame of PyTorch's on the stack."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from torchglass.dynamo import load

_P = ParamSpec("_P")
_R = TypeVar("_R")


def opaque(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """A call of the function is a graph break, and Dynamo's frame hook is off until it returns."""
    if _hide(_breaks_the_graph(function)):
        return function

    @functools.wraps(function)
    def before_pytorch_was_imported(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        _hide(function)
        _hide(before_pytorch_was_imported)
        return function(*args, **kwargs)

    return before_pytorch_was_imported


def _breaks_the_graph(function: Callable[_P, _R]) -> Callable[_P, _R]:
    reason = f"torchglass.{function.__name__} runs between graphs, so it cannot be used with fullgraph=True"
    vars(function).update(_torchdynamo_disable=True, _torchdynamo_disable_msg=reason)
    return function


@_breaks_the_graph
def _hide(function: Callable[..., object]) -> bool:
    if "torch" not in sys.modules:
        return False
    load()
    from torchglass.dynamo.cache import hide_from_dynamo

    hide_from_dynamo(function.__code__)
    return True
