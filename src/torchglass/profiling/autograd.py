"""Finds the tensors in a call's arguments and results, and their autograd nodes, without running the program's code."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import torch

_MOST_ITEMS = 256
_TENSOR: Any = torch.Tensor.__base__


def leaves(value: Any, depth: int = 4) -> Iterator[Any]:
    """Yield the tensors and numbers in nested lists, tuples, dictionaries and dataclasses."""
    kind = type(value)
    items: Iterable[object] = ()
    if issubclass(kind, torch.Tensor) or kind in (int, float, bool):
        yield value
    elif issubclass(kind, dict):
        items = dict.values(value)
    elif issubclass(kind, tuple | list):
        items = (tuple if issubclass(kind, tuple) else list).__iter__(value)
    elif "__dataclass_fields__" in vars(kind):
        items = getattr(value, "__dict__", {}).values()
    for item in itertools.islice(items, _MOST_ITEMS if depth else 0):
        yield from leaves(item, depth - 1)


def grad_nodes(value: object) -> list[Any]:
    with torch._C.DisableTorchFunction():
        nodes = (_TENSOR.grad_fn.__get__(leaf) for leaf in leaves(value) if issubclass(type(leaf), torch.Tensor))
        return [node for node in dict.fromkeys(nodes) if node is not None]


def reachable(nodes: list[Any], since: int = 0) -> list[Any]:
    """List the autograd nodes behind these, as far back as the sequence number `since`."""
    found, pending = dict.fromkeys(nodes), list(nodes)
    while pending:
        for node, _ in pending.pop().next_functions:
            if node is not None and node not in found and node._sequence_nr() >= since:
                found[node] = None
                pending.append(node)
    return list(found)


def sequence_number() -> int:
    """Return the number that autograd will give to its next node on this thread."""
    return int(torch._C._autograd._get_sequence_nr())


def after_backward(action: Any) -> None:
    """Have `action` called when the backward pass that is running ends."""
    torch.autograd.Variable._execution_engine.queue_callback(action)
