"""Limits what `nan` keeps for a replay that may never be needed."""

from __future__ import annotations

import sys
import weakref
from collections import Counter
from collections.abc import Sequence

import torch
from torch import Tensor

from torchglass import tensors

SHARE_OF_PEAK = 0.05
"""All copies together may take this much of a device's peak memory so far."""

_used: Counter[torch.device] = Counter()


class Allowance:
    """One call's part of the memory for copies. It is given back when the call is dropped."""

    def __init__(self, *, unlimited: bool) -> None:
        self._unlimited = unlimited
        self._taken: dict[torch.device, int] = {}
        self._limits: dict[torch.device, float] = {}

    def copies(self, originals: Sequence[Tensor]) -> list[Tensor] | None:
        """Copy all, or return None if they need over half of what is left. That leaves room for small ones."""
        if not self._unlimited and originals:
            device, size = originals[0].device, sum(map(tensors.bytes_spanned, originals))
            if device not in self._limits:
                self._limits[device] = SHARE_OF_PEAK * _peak(device)
            if size > (self._limits[device] - _used[device]) / 2:
                return None
            if not self._taken:
                weakref.finalize(self, _used.subtract, self._taken).atexit = False
            self._taken[device] = self._taken.get(device, 0) + size
            _used[device] += size
        return tensors.copies(originals)


def _peak(device: torch.device) -> int:
    if device.type != "cpu" and hasattr(module := torch.get_device_module(device), "max_memory_allocated"):
        return int(module.max_memory_allocated(device))
    if sys.platform == "win32":  # Python does not tell, so nothing is copied before the first hit.
        return 0
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


class WeakTensor:
    """Gives a tensor back for as long as something else, such as autograd, holds its memory."""

    def __init__(self, tensor: Tensor) -> None:
        self._storage = weakref.ref(tensor.untyped_storage())
        self._geometry = tensor.storage_offset(), tensor.shape, tensor.stride()
        self._flags = tensor.is_conj(), tensor.is_neg()
        # This shares the tensor's version counter, and none of its memory.
        self._empty = tensor.detach()
        self._empty.data = tensor.new_empty(0)

    def get(self) -> Tensor | None:
        if (storage := self._storage()) is None or not storage.nbytes():
            return None
        tensor = self._empty.detach()
        tensor.data = tensors.flagged(tensor.new_empty(0).set_(storage, *self._geometry), *self._flags)
        return tensor
