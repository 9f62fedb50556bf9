"""Saves the elements of the tensors that a call can reach. Large ones are copied only when it writes to them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch import Tensor

from torchglass import tensors
from torchglass.tensors import stores
from torchglass.tensors.stores import Elements, Store, pieces

_COPIED_AT_ONCE = stores.IN_MEMORY // 2
"""In bytes, smallest storages first. Unlike a copy on write, that also serves for kernels that PyTorch cannot see."""


class _Region:
    """The part of one storage that is in use. A batch is often a slice of a whole data set."""

    def __init__(self, storage: torch.UntypedStorage, start: int, end: int) -> None:
        self.storage, self.start, self.end = storage, start, end
        self.capacity = storage.nbytes()
        self.copy: Elements | None = None
        self.checksum: int | None = None

    @property
    def bytes(self) -> Tensor:
        return tensors.over(self.storage, torch.uint8)[self.start : self.end]

    def has_changed(self) -> bool:
        if self.storage.nbytes() < self.end:
            return True
        if self.copy is None:
            return self.checksum is not None and _checksum(self.bytes) != self.checksum
        pairs = zip(pieces(self.bytes), pieces(self.copy), strict=True)
        return not all(torch.equal(now.cpu(), then) for now, then in pairs)

    def restore(self) -> None:
        if self.storage.nbytes() != self.capacity:  # FSDP frees and refills storages.
            self.storage.resize_(self.capacity)
        if self.copy is not None:
            for now, then in zip(pieces(self.bytes), pieces(self.copy), strict=True):
                now.copy_(then)


class Memory:
    def __init__(self, reached: Iterable[Tensor], store: Store) -> None:
        self._store = store
        self._regions: dict[int, _Region] = {}
        for tensor in reached:
            if (key := key_of(tensor)) is not None:
                start, end = (0, 0) if tensors.is_freed(tensor) else tensors.span(tensor)
                region = self._regions.setdefault(key, _Region(tensor.untyped_storage(), start // 8 * 8, end))
                region.start, region.end = min(region.start, start // 8 * 8), max(region.end, end)
        room = _COPIED_AT_ONCE
        for region in sorted(self._regions.values(), key=lambda region: region.end - region.start):
            if (room := room - (region.end - region.start)) >= 0:
                region.copy = store.copy(region.bytes)

    @property
    def is_all_copied(self) -> bool:
        return not any(self._uncopied())

    def copy_all(self) -> None:
        for region in self._uncopied():
            region.copy = self._store.copy(region.bytes)

    def forget_uncopied(self) -> None:
        self._regions = {key: region for key, region in self._regions.items() if region.copy is not None}

    def forget(self, unwanted: Iterable[Tensor]) -> None:
        """Leave these tensors as they are from now on, and free their copies."""
        for tensor in unwanted:
            self._regions.pop(key_of(tensor) or 0, None)

    def watch_the_rest(self) -> None:
        """From now on, notice changes to what has not been copied."""
        for region in self._uncopied():
            region.checksum = _checksum(region.bytes)

    def before_writing(self, tensor: Tensor) -> None:
        if (region := self._regions.get(key_of(tensor) or 0)) and region.copy is None:
            region.copy = self._store.copy(region.bytes)

    def changed(self) -> set[int]:
        """Return the keys of the storages that no longer hold what they held."""
        return {key for key, region in self._regions.items() if region.has_changed()}

    def lost(self, keys: Iterable[int]) -> set[int]:
        """Return those of the changed storages that cannot be restored."""
        return {key for key in keys if self._regions[key].copy is None}

    def restore(self, keys: Iterable[int] | None = None) -> None:
        for key in self._regions if keys is None else keys:
            self._regions[key].restore()

    def _uncopied(self) -> Iterator[_Region]:
        return (region for region in self._regions.values() if region.copy is None)


def key_of(tensor: Any) -> int | None:
    """Identify the storage of a tensor that holds its own elements."""
    is_dense = tensor.layout == torch.strided and not (tensor.is_meta or tensor.is_nested)
    is_wrapper = torch._C._dispatch_keys(tensor).has(torch._C.DispatchKey.Python)
    if not is_dense or not torch._C._has_storage(tensor) or (is_wrapper and not tensor.data_ptr()):
        return None
    return int(tensor.untyped_storage()._cdata)


def _checksum(data: Tensor) -> int:
    whole = len(data) // 4 * 4
    parts = (*pieces(data[:whole].view(torch.int32)), data[whole:])
    return hash(tuple(int(part.sum(dtype=torch.int64)) for part in parts))
