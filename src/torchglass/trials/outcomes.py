"""Lists all that one run of a call returned or wrote, and compares two such runs."""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from torchglass import tensors
from torchglass.dump.text import one_line
from torchglass.tensors import comparison, walking
from torchglass.tensors.stores import Elements, OnDisk, Store
from torchglass.tensors.walking import Contents
from torchglass.trials.memory import key_of
from torchglass.trials.state import Reached, State, identity, is_librarys, readable

RESULT, GRADIENT, WRITTEN = "result", "gradient", "written"
_DEEPEST = 50


class Key(NamedTuple):
    kind: str
    name: str
    owner: int = 0
    """Tells two objects of one name apart."""

    @property
    def words(self) -> str:
        name = one_line(readable(self.name), 100)
        return {
            RESULT: "the result" if name == "result" else name,
            GRADIENT: f"the gradient of {name}",
            WRITTEN: f"the new value of {name}",
        }[self.kind]


class Leaf(NamedTuple):
    value: Any
    """A tensor's elements, or a value that must be equal."""
    is_librarys: bool = False


class Described(NamedTuple):
    """Stands for an object in a comparison."""

    text: str

    def __repr__(self) -> str:
        return self.text


@dataclasses.dataclass
class Outcome:
    leaves: dict[Key, Leaf]
    randomness: int | None = None
    """Where the random generators stood afterwards, if the run used any."""
    error: str | None = None
    """The exception that it raised."""

    def kept(self, store: Store, only: Iterable[Key] | None = None) -> Outcome:
        """Copy the tensors, which restoring the state would change, and which take the device's memory."""
        leaves = ((key, self.leaves[key]) for key in (self.leaves if only is None else only) if key in self.leaves)
        copied = {
            key: leaf._replace(value=store.copy(leaf.value)) if isinstance(leaf.value, Tensor) else leaf
            for key, leaf in leaves
        }
        return dataclasses.replace(self, leaves=copied)


def leaves_of(
    value: Any, key: Key, old: Mapping[object, Reached], in_library: bool = False
) -> Iterator[tuple[Key, Leaf]]:
    """Yield the tensors and plain values in any object. One of the `old` objects is only named."""
    seen: set[int] = set()

    def visit(value: Any, name: str, in_library: bool, depth: int) -> Iterator[tuple[str, Leaf]]:
        kind = type(value)
        if issubclass(kind, Tensor):
            yield from ((name + suffix, Leaf(each, in_library)) for suffix, each in _dense_parts(value))
        elif kind in walking.ATOMS:
            yield name, Leaf(value, in_library)
        elif walking.is_array(value):
            yield name, Leaf(_of_array(value), in_library)
        elif identity(value) in old and not issubclass(kind, tuple):
            yield name, Leaf(Described(old[identity(value)].name), in_library)
        elif issubclass(kind, set | frozenset):
            yield name, Leaf(Described(f"{{{', '.join(sorted(map(_plain_text, value)))}}}"), in_library)
        elif walking.is_iterator(kind):  # Compiled code returns another kind for a generator.
            yield name, Leaf(Described("an iterator"), in_library)
        elif id(value) not in seen and depth < _DEEPEST and not issubclass(kind, type):
            seen.add(id(value))  # Only while it is being visited: one run may share what another copies.
            in_library = is_librarys(value, in_library)
            yield name, Leaf(Described(f"a {kind.__name__}"), in_library)
            for label, part in (walking.contents_of(value) or _NOTHING).labelled():
                yield from visit(part, name + label, in_library, depth + 1)
            seen.remove(id(value))

    return ((key._replace(name=name), leaf) for name, leaf in visit(value, key.name, in_library, 0))


_NOTHING = Contents(None, (), {})


def _dense_parts(tensor: Tensor) -> Iterator[tuple[str, Tensor]]:
    if type(tensor).__name__ == "AsyncCollectiveTensor":  # Compiled code has waited for it already.
        tensor = tensor.trigger_wait()  # type: ignore[attr-defined]
    if tensor.is_mkldnn or tensor.layout == torch.sparse_coo:  # The order of a sparse tensor's entries is free.
        yield "", tensor.to_dense()
    elif (inner := walking.inner_tensors(tensor)) is not None:
        for name, each in inner.items():
            yield from ((f".{name}{suffix}", part) for suffix, part in _dense_parts(each))
    elif key_of(tensor) is not None and not tensors.is_freed(plain := tensor.data):
        yield "", plain.dequantize() if plain.is_quantized else plain


def _of_array(array: Any) -> object:
    if array.dtype.kind not in "biufc" or array.dtype.itemsize > 16:
        return Described(repr(array.tolist()))
    # A Python function gives a NumPy scalar where a compiled one gives an array without dimensions.
    return torch.from_numpy(sys.modules["numpy"].array(array, array.dtype.newbyteorder("="), order="C"))


def _plain_text(value: object) -> str:
    return repr(value) if type(value) in walking.ATOMS else f"a {type(value).__name__}"


class Changes:
    """What has changed in a state, as leaves."""

    def __init__(self, state: State) -> None:
        self._state = state
        self.objects = state.changed_objects()
        self.storages = state.memory.changed()
        reshaped = set(state.reshaped())
        self.tensors = [each for each, tensor in state.tensors if key_of(tensor) in self.storages or each in reshaped]

    def leaves(self) -> Iterator[tuple[Key, Leaf]]:
        """Yield what the changed places hold now. After the state is restored, that is what they held before."""
        old = self._state.objects
        for each in self.tensors:
            # It goes by its place, so that writing into it is the same as putting another tensor there.
            key = Key(WRITTEN, each.name, id(each.owner or each))
            is_in_library = bool(each.owner and each.owner.is_librarys)
            yield from leaves_of(each.value, key, old, is_in_library)
        for each, changed in self.objects:
            assert each.contents
            key, now = Key(WRITTEN, each.name, id(each)), walking.contents_of(each.value) or _NOTHING
            if issubclass(type(each.value), set):
                yield from leaves_of(each.value, key, {}, each.is_librarys)
                continue
            before, after = dict(each.contents.labelled()), dict(changed.labelled())
            for label, part in now.labelled():
                if label not in before or label not in after or before[label] is not after[label]:
                    yield from leaves_of(part, key._replace(name=key.name + label), old, each.is_librarys)
            for label in before.keys() - dict(now.labelled()).keys():
                yield key._replace(name=key.name + label), Leaf(_ABSENT, each.is_librarys)


_ABSENT = Described("nothing")


def differences(
    actual: Outcome,
    eager: Outcome,
    before: Mapping[Key, Leaf],
    honest: Sequence[Outcome] = (),
    only: Iterable[Key] | None = None,
) -> dict[Key, str]:
    """Say how each thing differs. `honest` has eager runs with other rounding, the most precise first.

    `before` has what the written places held earlier, which also stands in where one run did not write.
    """
    found = {}
    for key in {**eager.leaves, **actual.leaves} if only is None else only:
        earlier = before.get(key)
        ours, theirs = (each.leaves.get(key, earlier) for each in (actual, eager))
        others = [each.leaves.get(key, earlier) for each in honest]
        if difference := _difference(key, ours, theirs, others, earlier):
            found[key] = difference
    return found


def _difference(
    key: Key, ours: Leaf | None, theirs: Leaf | None, honest: Sequence[Leaf | None], before: Leaf | None
) -> str | None:
    actual, eager = _elements(ours), _elements(theirs)
    if key.kind == GRADIENT and (present := eager if actual is None else actual) is not None:
        zeros = torch.zeros((), dtype=present.dtype, device="cpu").expand(present.shape)
        actual, eager = zeros if actual is None else actual, zeros if eager is None else eager
    elif _is_tensor(_value(ours)) != _is_tensor(_value(theirs)):
        actual = None
    if actual is not None and eager is not None and actual.shape == eager.shape:
        others = [eager if (each := _elements(leaf)) is None else each for leaf in honest]
        found = comparison.difference(actual, eager, others, _elements(before))
        return found.how if found else None
    # Rounding can also change a text, a flag, or how many items pass a threshold.
    if _form(ours) == _form(theirs) or any(_form(each) != _form(theirs) for each in honest):
        return None
    # Libraries keep other books while they are compiled, such as flags and values that they compute on demand.
    is_book = key.kind == WRITTEN or not key.name.endswith(("]", "result"))
    if is_book and (actual is None or eager is None) and any(each and each.is_librarys for each in (ours, theirs)):
        return None
    return f"it has {one_line(_form(ours), 60)}, where eager has {one_line(_form(theirs), 60)}"


def _value(leaf: Leaf | None) -> object:
    return _ABSENT if leaf is None else leaf.value


def _form(leaf: Leaf | None) -> str:
    value = _value(leaf)
    return f"a tensor of shape {list(value.shape)}" if isinstance(value, Tensor | OnDisk) else repr(value)


def _elements(leaf: Leaf | None) -> Elements | None:
    value = leaf and leaf.value
    if type(value) in (float, complex) or (type(value) is int and abs(value) < 2**63):
        dtype = {int: torch.int64, float: torch.float64, complex: torch.complex128}[type(value)]
        return torch.tensor(value, dtype=dtype, device="cpu")
    return value if _is_tensor(value) else None


def _is_tensor(value: object) -> bool:
    return isinstance(value, Tensor | OnDisk)
