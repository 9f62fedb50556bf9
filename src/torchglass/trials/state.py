"""Saves all that a call can reach, says what has changed, and puts it back in place, so that guards still hold."""

from __future__ import annotations

import contextlib
import gc
import io
import itertools
import operator
import random
import re
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from types import GeneratorType
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils.data.dataloader import _BaseDataLoaderIter

from torchglass.tensors import walking
from torchglass.tensors.stores import Store
from torchglass.tensors.walking import Contents, Variable
from torchglass.trials.memory import Memory, key_of

_MOST_OBJECTS = 500_000
_LARGE = 2**16
_OF_MODULES = re.compile(r"\._(?:modules|parameters|buffers)\['([^']*)'\]")


class Unrepeatable(Exception):
    """A call cannot be run again from its saved state. The message says why, as in "it takes from an iterator"."""


class Reached:
    """An object, with the way to it and what it held."""

    __slots__ = ("contents", "is_librarys", "kind", "label", "owner", "value")

    def __init__(self, value: Any, owner: Reached | None, label: str) -> None:
        self.value, self.kind, self.owner, self.label = value, type(value), owner, label
        self.contents = walking.contents_of(value)
        self.is_librarys: bool = is_librarys(value, bool(owner and owner.is_librarys))

    def restore_class(self) -> None:
        """A lazy module and its parameters change their classes in the first call."""
        if type(self.value) is not self.kind:
            object.__setattr__(self.value, "__class__", self.kind)

    @property
    def name(self) -> str:
        labels, each = [], self
        while each.owner:
            labels.append(each.label)
            each = each.owner
        return readable(each.label + "".join(reversed(labels)))


def readable(name: str) -> str:
    return _OF_MODULES.sub(r".\1", name)


def is_librarys(value: object, is_its_owner: bool) -> bool:
    """Say whether an object keeps a library's books. A plain container belongs to whatever holds it."""
    kind = type(value)
    is_plain = kind is Variable or kind.__module__ in ("builtins", "collections", "types", "argparse")
    return is_its_owner if is_plain else not walking.is_users(kind)


class _Form(NamedTuple):
    """What a tensor is, apart from its elements."""

    alias: Tensor
    requires_grad: bool
    version: int | None
    grad_fn: Any


class State:
    def __init__(self, roots: Iterable[tuple[str, object]], store: Store) -> None:
        self.objects: dict[object, Reached] = {}
        """By `identity`, nearest first."""
        self.tensors: list[tuple[Reached, Tensor]] = []
        """For each tensor or array, the tensors that hold its elements."""
        self._forms: list[tuple[Reached, _Form]] = []
        self._iterators: list[tuple[Reached, object]] = []
        self._generators: list[tuple[Callable[[], Any], Callable[[Any], object]]] = list(_global_generators())
        with torch._C.DisableTorchFunction():
            self._walk(roots)
            self.memory = Memory((tensor for _, tensor in self.tensors), store)
        self._random = self._random_states()

    def _walk(self, roots: Iterable[tuple[str, object]]) -> None:
        pending: deque[tuple[Any, Reached | None, str]] = deque((value, None, name) for name, value in roots)
        while pending:
            value, owner, label = pending.popleft()
            if type(value) in walking.ATOMS or (key := identity(value)) in self.objects:
                continue
            if len(self.objects) > _MOST_OBJECTS:
                raise Unrepeatable(f"it can reach more than {_MOST_OBJECTS:,} objects")
            reached = self.objects[key] = Reached(value, owner, label)
            self._note(reached)
            if contents := reached.contents:
                if not walking.ATOMS.issuperset(map(type, (*contents.items, *contents.attributes.values()))):
                    pending += ((part, reached, step) for step, part in contents.labelled())
                if contents.keys and not walking.ATOMS.issuperset(map(type, contents.keys)):
                    pending += ((each, reached, "[<a key>]") for each in contents.keys)
            pending += ((part, None, name or label) for name, part in walking.used_by(value))

    def _note(self, reached: Reached) -> None:
        kind = type(value := reached.value)
        if issubclass(kind, Tensor):
            if key_of(value) is not None:
                self.tensors.append((reached, alias := value.data))
                version = None if value.is_inference() else value._version
                self._forms.append((reached, _Form(alias, value.requires_grad, version, value.grad_fn)))
            elif value.layout != torch.strided or value.is_nested:
                self.tensors += ((reached, each) for each in (walking.inner_tensors(value) or {}).values())
        elif walking.is_array(value):
            if (tensor := _over_array(value)) is not None:
                self.tensors.append((reached, tensor))
        elif generator := _as_generator(value):
            self._generators.append(generator)
        elif walking.is_iterator(kind) and not (walking.is_users(kind) and reached.contents):
            self._iterators.append((reached, _progress(value)))

    def forget_large_gradients(self) -> None:
        """For a state that is kept while the program goes on, which would otherwise hold on to them."""
        gradients = [each for each, _ in self._forms if each.label == ".grad" and each.value.numel() > _LARGE]
        for each in gradients:
            if each.owner and each.owner.contents:
                each.owner.contents.attributes["grad"] = None
            del self.objects[identity(each.value)]
        forgotten = set(gradients)
        self._forms = [pair for pair in self._forms if pair[0] not in forgotten]
        self.tensors = [pair for pair in self.tensors if pair[0] not in forgotten]
        self.memory.forget_uncopied()

    def first_iterator(self) -> str | None:
        """Name an iterator or an open file that the call can reach, if there is one."""
        return next((reached.name for reached, _ in self._iterators if not _is_standard_stream(reached.value)), None)

    def require_restorable(self) -> None:
        """Raise `Unrepeatable` if a run has made a change to an object that cannot be taken back."""
        for reached, progress in self._iterators:
            if _progress(reached.value) != progress and not _is_standard_stream(reached.value):
                what = "uses the open file" if isinstance(reached.value, io.IOBase) else "reads from the iterator"
                raise Unrepeatable(f"it {what} {reached.name}")
        with torch._C.DisableTorchFunction():
            for reached, form in self._forms:
                # A view's node is made anew whenever its base has been written to.
                if reached.value.grad_fn is not form.grad_fn and not (form.grad_fn and reached.value._is_view()):
                    raise Unrepeatable(f"it changes {reached.name} in place, and autograd records that")

    def changed_objects(self) -> list[tuple[Reached, Contents]]:
        with torch._C.DisableTorchFunction():
            pairs = ((each, walking.contents_of(each.value)) for each in self.objects.values() if each.contents)
            return [(each, now) for each, now in pairs if now and each.contents and not each.contents.is_same(now)]

    def reshaped(self) -> list[Reached]:
        """List the tensors that show other memory than they did, or show it in another way."""
        with torch._C.DisableTorchFunction():
            return [reached for reached, form in self._forms if _view(reached.value.data) != _view(form.alias)]

    def restore(self, objects: Iterable[Reached] | None = None, storages: Iterable[int] | None = None) -> None:
        """Put back everything, or what is known to change."""
        with torch._C.DisableTorchFunction(), torch.no_grad():
            self.memory.restore(storages)
            self._restore_forms()
            for each in self.objects.values() if objects is None else objects:
                each.restore_class()
                if each.contents and (now := walking.contents_of(each.value)) and not each.contents.is_same(now):
                    walking.put_back(each.value, each.contents, now)
        for (_, set_state), state in zip(self._generators, self._random, strict=True):
            set_state(state)

    def _restore_forms(self) -> None:
        for reached, form in self._forms:
            tensor = reached.value
            reached.restore_class()
            if _view(tensor.data) != _view(form.alias):
                tensor.data = form.alias
            if tensor.requires_grad != form.requires_grad and tensor.is_leaf:
                tensor.requires_grad_(form.requires_grad)
            # A graph of the program's may have saved this tensor, and checks that it has not been written since.
            if form.version is not None and tensor._version != form.version:
                torch._C._autograd._unsafe_set_version_counter((tensor,), (form.version,))

    def randomness(self) -> int | None:
        """Identify where the random generators stand, or return None if none has been used since the saving."""
        now, then = ([_plain(state) for state in states] for states in (self._random_states(), self._random))
        return None if now == then else hash(tuple(now))

    def _random_states(self) -> list[Any]:
        return [get_state() for get_state, _ in self._generators]


def identity(value: object) -> object:
    return (id(value.scope), value.name) if type(value) is Variable else id(value)


def _view(tensor: Tensor) -> tuple[object, ...]:
    return key_of(tensor), tensor.storage_offset(), tensor.shape, tensor.stride(), tensor.dtype


def _over_array(array: Any) -> Tensor | None:
    """Return a tensor on the bytes of a NumPy array that can be written to."""
    numpy = sys.modules["numpy"]
    while isinstance(array.base, numpy.ndarray) and not array.flags.forc:
        array = array.base
    if not (isinstance(array, numpy.ndarray) and array.flags.writeable and array.flags.forc) or array.dtype.hasobject:
        return None
    return torch.from_numpy(numpy.asarray(array).ravel("K").view("uint8"))


def _global_generators() -> Iterator[tuple[Callable[[], Any], Callable[[Any], object]]]:
    yield random.getstate, random.setstate
    if numpy := sys.modules.get("numpy.random"):
        yield numpy.get_state, numpy.set_state
    yield torch.get_rng_state, torch.set_rng_state
    if torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
        yield torch.cuda.get_rng_state_all, torch.cuda.set_rng_state_all


def _as_generator(value: Any) -> tuple[Callable[[], Any], Callable[[Any], object]] | None:
    kind, numpy = type(value), sys.modules.get("numpy.random")
    if issubclass(kind, torch.Generator) or (numpy and issubclass(kind, numpy.RandomState)):
        return value.get_state, value.set_state
    if issubclass(kind, random.Random) and not issubclass(kind, random.SystemRandom):
        return value.getstate, value.setstate
    if numpy and issubclass(kind, numpy.Generator):
        return lambda: value.bit_generator.state, lambda state: setattr(value.bit_generator, "state", state)
    return None


def _plain(state: Any) -> object:
    if isinstance(state, tuple | list | dict):
        return tuple(map(_plain, state.values() if isinstance(state, dict) else state))
    return tuple(state.tolist()) if getattr(state, "ndim", 0) else state


def _progress(iterator: Any, depth: int = 3) -> object:
    """Return something that changes when an item is taken from an iterator, or a file is read or written."""
    if isinstance(iterator, io.IOBase):
        with contextlib.suppress(OSError, ValueError):
            return iterator.tell()
        return None
    if isinstance(iterator, itertools.count):
        return repr(iterator)
    if isinstance(iterator, _BaseDataLoaderIter):  # Its threads change the rest.
        return iterator._num_yielded
    held = [each for part in gc.get_referents(iterator) for each in (part if type(part) is tuple else [part])]
    inner = [_progress(each, depth - 1) for each in held if depth and walking.is_iterator(type(each))]
    frame = iterator.gi_frame if isinstance(iterator, GeneratorType) else None
    return operator.length_hint(iterator), frame and frame.f_lasti, list(map(id, held)), inner


def _is_standard_stream(value: object) -> bool:
    return any(value is each for each in (sys.stdin, sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__))
