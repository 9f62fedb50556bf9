"""Keeps copies of tensors out of the device's memory, and goes through large tensors a piece at a time."""

from __future__ import annotations

import ctypes
import functools
import math
import tempfile
import weakref
from collections.abc import Iterator
from typing import IO, Any

import torch
from torch import Tensor

_PIECE = 2**19
"""In elements. A few float64 temporaries of this size fit into a processor's cache."""
IN_MEMORY = 2**26
"""The bytes that one store keeps in the host's memory."""


class Store:
    """Makes copies: the first in the host's memory, and the rest in a temporary file that lasts as long as they do."""

    def __init__(self, folder: str | None = None) -> None:
        self.folder, self._room = folder, IN_MEMORY

    def copy(self, tensor: Tensor) -> Tensor | OnDisk:
        if (size := tensor.numel() * tensor.itemsize) <= self._room:
            self._room -= size
            return tensor.detach().to("cpu", copy=True)
        return OnDisk(tensor, self)

    @functools.cached_property
    def file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile(dir=self.folder)  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file


class OnDisk:
    def __init__(self, tensor: Tensor, store: Store) -> None:
        self.shape, self.dtype, self._store = tensor.shape, tensor.dtype, store
        self._start = store.file.seek(0, 2)
        for piece in pieces(tensor):
            on_host = piece.cpu().resolve_conj().resolve_neg().contiguous()
            store.file.write(memory_of(on_host))

    def read(self) -> Iterator[Tensor]:
        for first in range(0, self.shape.numel(), _PIECE):
            piece = torch.empty(min(_PIECE, self.shape.numel() - first), dtype=self.dtype, device="cpu")
            self._store.file.seek(self._start + first * piece.itemsize)
            self._store.file.readinto(memory_of(piece))  # type: ignore[attr-defined]
            yield piece


Elements = Tensor | OnDisk


def pieces(elements: Elements) -> Iterator[Tensor]:
    """Yield the elements in order, as vectors. Those of a contiguous tensor are views."""
    if isinstance(elements, OnDisk):
        return elements.read()
    tensor = elements.detach()
    return (_between(tensor, start, start + _PIECE) for start in range(0, tensor.numel(), _PIECE))


def _between(tensor: Tensor, start: int, stop: int) -> Tensor:
    """Return `tensor.flatten()[start:stop]`. Flattening a transposed tensor would copy all of it."""
    if tensor.is_contiguous() or tensor.dim() == 1 or tensor.numel() <= _PIECE:
        return tensor.reshape(-1)[start:stop]
    size = tensor[0].numel()
    rows = tensor[start // size : math.ceil(stop / size)]
    start, stop = start % size, start % size + stop - start
    if size <= _PIECE:
        return rows.reshape(-1)[start:stop]
    return torch.cat([_between(row, max(0, start - at * size), stop - at * size) for at, row in enumerate(rows)])


def memory_of(tensor: Tensor) -> Any:
    return (ctypes.c_char * (tensor.numel() * tensor.itemsize)).from_address(tensor.data_ptr())
