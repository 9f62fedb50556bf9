"""Keeps the real values of inputs on disk. A storage is a file that is named by its bytes, so it is there only once."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._python_dispatch import is_traceable_wrapper_subclass

from torchglass import saving, tensors
from torchglass.reduction.definitions import Definitions, NotWritable
from torchglass.reproduction.inputs import Input, Plain, Stored, Wrapper
from torchglass.reproduction.script import Script
from torchglass.tensors.stores import memory_of, pieces


class GraphCall(NamedTuple):
    """One call of one of the program's graphs."""

    label: str
    """Dynamo's compile id."""
    forms: list[Script]
    """The last is the graph as it was captured. One before it has its subgraphs in line."""
    tensors: Path
    """The folder of the store that has its inputs."""
    path: list[str]
    """The program's `sys.path`."""


class InputStore:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def inputs(self, name: str, value: Any, definitions: Definitions) -> dict[str, Input]:
        """Save a value. Return the input of this name, after those that it is made from."""
        needs: set[str] = set()
        if not isinstance(value, Tensor):
            expression = definitions.expression(value, needs)
            number = value if type(value) is int else None
            return {name: Plain(expression=expression, number=number, needs=frozenset(needs))}
        if not is_traceable_wrapper_subclass(value):
            return {name: self.put(value)}
        attributes, metadata = value.__tensor_flatten__()
        attributes = [each for each in attributes if isinstance(getattr(value, each), Tensor)]
        if value.is_nested:
            attributes = [each for each in attributes if each in ("_values", "_offsets", "_lengths")]
            given = ", ".join(f"${each}" for each in attributes)
            template = f"torch.nested.nested_tensor_from_jagged({given}, jagged_dim={value._ragged_idx})"
        else:
            twin = next((each for each in attributes if _layout(getattr(value, each)) == _layout(value)), None)
            layout = f"${twin}.shape, ${twin}.stride()" if twin else "{}, {}".format(*_layout(value))
            kind, given = definitions.expression(type(value), needs), ", ".join(f"{a!r}: ${a}" for a in attributes)
            template = f"{kind}.__tensor_unflatten__({{{given}}}, {definitions.expression(metadata, needs)}, {layout})"
        inner, found = {each: f"{name}_{each.strip('_')}" for each in attributes}, {}
        for attribute, part in inner.items():
            found |= self.inputs(part, getattr(value, attribute).detach(), definitions)
        return found | {name: Wrapper.like(value, inner=inner, template=template, needs=frozenset(needs))}

    def put(self, tensor: Tensor) -> Stored:
        """Save a tensor. Dynamo has traced through any `__torch_function__`, so a class with only that is dropped."""
        has_own_dispatch = type(tensor).__torch_dispatch__ is not Tensor.__torch_dispatch__
        if has_own_dispatch or tensor.layout != torch.strided or tensor.is_quantized or tensor.is_meta:
            raise NotWritable(f"it takes a {type(tensor).__name__} whose values cannot be saved")
        storage, hasher = tensor.untyped_storage(), hashlib.sha256()
        for piece in _pieces(storage):
            hasher.update(piece)
        if not (file := self.folder / hasher.hexdigest()[:32]).exists():
            self.folder.mkdir(parents=True, exist_ok=True)
            saving.replace(file, _pieces(storage))
        return Stored.like(tensor, digest=file.name, memory=storage._cdata)

    def load(self, inputs: Mapping[str, Stored]) -> dict[str, Tensor]:
        """Return new tensors on their devices, which share memory as the program's did."""
        sharing = {(each.digest, each.memory): each for each in inputs.values()}
        memory = {key: self._bytes(each).to(each.device, copy=True) for key, each in sharing.items()}
        return {name: _view(memory[each.digest, each.memory], each) for name, each in inputs.items()}

    def read(self, stored: Stored) -> Tensor:
        """Return the values on the host, without a copy."""
        return _view(self._bytes(stored), stored)

    def _bytes(self, stored: Stored) -> Tensor:
        size = (file := self.folder / stored.digest).stat().st_size
        return torch.from_file(str(file), False, size, dtype=torch.uint8) if size else torch.empty(0, dtype=torch.uint8)

    def digests(self) -> set[str]:
        return {file.name for file in self.folder.glob("[!.]*")}

    def remove(self, digests: Iterable[str]) -> None:
        for digest in digests:
            (self.folder / digest).unlink(missing_ok=True)


def _layout(tensor: Any) -> tuple[tuple[int, ...], tuple[int, ...]]:
    return tuple(tensor.shape), tensor.stride()


def _pieces(storage: torch.UntypedStorage) -> Iterator[Any]:
    """Yield the bytes, with only a small part of a device's memory on the host at once."""
    for piece in pieces(tensors.over(storage, torch.uint8)):
        on_host = piece.cpu()  # This keeps the memory alive while the caller reads it.
        yield memory_of(on_host)


def _view(memory: Tensor, stored: Stored) -> Tensor:
    tensor = tensors.over(memory.untyped_storage(), stored.dtype)
    return tensors.flagged(
        tensor.as_strided(stored.shape, stored.strides, stored.offset), stored.is_conj, stored.is_neg
    )
