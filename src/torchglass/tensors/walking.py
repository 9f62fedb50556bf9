"""Looks inside any object of the program's, and puts back what it held, without running the program's code."""

from __future__ import annotations

import contextlib
import functools
import operator
import sys
import types
from collections import OrderedDict, deque
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor

from torchglass.formats.files import is_library

ATOMS = frozenset((type(None), bool, int, float, complex, str, bytes, range, slice, torch.dtype, torch.device))
_CONTAINERS = (OrderedDict, dict, list, deque, bytearray, set, tuple, frozenset)
_CLOSED = (
    *("threading.", "_thread.", "queue.", "multiprocessing.", "concurrent.", "asyncio.", "subprocess.", "socket."),
    *("logging.", "_io.", "tempfile.", "pathlib.", "enum.", "typing.", "weakref.", "os.", "importlib.", "_frozen_"),
    *("torch._dynamo.", "torch._inductor.", "torch._functorch.", "torch._ops.", "torch._library.", "torch.fx."),
    *("torch.utils.data.", "torch.utils._config_module.", "torch.autograd.function.", "torch._C."),
    *("torchglass.", "tqdm.", "IPython.", "wandb."),
)
"""The modules whose objects are not entered: they belong to other threads, to the compiler, or to the outside world."""
_T = TypeVar("_T")
_TENSOR: Any = Tensor.__base__


class Variable(NamedTuple):
    """A global. The rest of its module is not reached through it, and the compiler keeps names of its own there."""

    scope: dict[str, Any]
    name: str


class Contents(NamedTuple):
    keys: tuple[Any, ...] | None
    items: tuple[Any, ...]
    attributes: dict[str, Any]
    """A variable or a cell has its value under the empty name."""

    def is_same(self, other: Contents) -> bool:
        return (
            _are_same(self.items, other.items)
            and _are_same(self.keys or (), other.keys or ())
            and self.attributes.keys() == other.attributes.keys()
            and all(value is other.attributes[name] for name, value in self.attributes.items())
        )

    def labelled(self) -> Iterator[tuple[str, Any]]:
        """Yield each part, after what leads to it in Python, such as `[0]` or `.weight`."""
        for index, item in enumerate(self.items):
            key = index if self.keys is None else self.keys[index]
            yield (f"[{key!r}]" if type(key) in ATOMS else f"[<key {index}>]"), item
        for name, value in self.attributes.items():
            yield (f".{name}" if name else ""), value


def _are_same(first: tuple[Any, ...], second: tuple[Any, ...]) -> bool:
    return len(first) == len(second) and all(map(operator.is_, first, second))


def _by_class(function: Callable[[type], _T]) -> Callable[[type], _T]:
    return functools.lru_cache(4096)(function)


class _Layout(NamedTuple):
    container: Any
    slots: dict[str, Any]
    has_dict: bool


@_by_class
def _layout(kind: type) -> _Layout | None:
    is_closed = any(f"{base.__module__}.".startswith(_CLOSED) for base in kind.__mro__)
    if (
        kind in ATOMS
        or issubclass(kind, types.ModuleType)
        or (is_closed and not issubclass(kind, Tensor | torch.nn.Module))
    ):
        return None
    members = (item for base in kind.__mro__ if "__slots__" in vars(base) for item in vars(base).items())
    slots = {name: member for name, member in members if type(member) is types.MemberDescriptorType}
    container = next((base for base in _CONTAINERS if issubclass(kind, base)), None)
    return _Layout(container, slots, any("__dict__" in vars(base) for base in kind.__mro__))


def contents_of(value: Any) -> Contents | None:
    """Return what an object holds, or None for one that is not entered."""
    if (kind := type(value)) is Variable:
        return Contents(None, (), {"": value.scope[value.name]} if value.name in value.scope else {})
    if kind is types.CellType:
        with contextlib.suppress(ValueError):
            return Contents(None, (), {"": value.cell_contents})
        return Contents(None, (), {})
    if issubclass(kind, type):
        members = vars(value).items() if is_users(value) else ()
        return Contents(None, (), {name: each for name, each in members if not name.startswith(("__", "_abc_"))})
    if (layout := _layout(kind)) is None:
        return None
    attributes = dict(object.__getattribute__(value, "__dict__")) if layout.has_dict else {}
    for name, slot in layout.slots.items():
        with contextlib.suppress(AttributeError):
            attributes[name] = slot.__get__(value)
    if issubclass(kind, Tensor | types.FunctionType):  # The compiler leaves marks on these, which must stay.
        attributes = {name: each for name, each in attributes.items() if "dynamo" not in name}
    if issubclass(kind, torch.nn.Module):  # Whether a module is compiled is no part of its state.
        attributes.pop("_compiled_call_impl", None)
    if issubclass(kind, Tensor) and (_TENSOR.is_leaf.__get__(value) or _TENSOR.retains_grad.__get__(value)):
        attributes["grad"] = _TENSOR.grad.__get__(value)
    if (base := layout.container) in (dict, OrderedDict):
        return Contents(tuple(base.keys(value)), tuple(base.values(value)), attributes)
    return Contents(None, tuple(base.__iter__(value)) if base else (), attributes)


def put_back(value: Any, saved: Contents, present: Contents) -> None:
    for name in present.attributes.keys() | saved.attributes.keys():
        if present.attributes.get(name, _ABSENT) is not (wanted := saved.attributes.get(name, _ABSENT)):
            _set(value, name, wanted)
    if not (_are_same(saved.items, present.items) and _are_same(saved.keys or (), present.keys or ())):
        base = next(base for base in _CONTAINERS if issubclass(type(value), base))
        _refill(base, value, saved)


_ABSENT = object()


def _set(owner: Any, name: str, value: object) -> None:
    is_absent, layout = value is _ABSENT, _layout(type(owner))
    if type(owner) is types.CellType:
        delattr(owner, "cell_contents") if is_absent else setattr(owner, "cell_contents", value)
    elif issubclass(type(owner), type):
        type.__delattr__(owner, name) if is_absent else type.__setattr__(owner, name, value)
    elif issubclass(type(owner), Tensor) and name == "grad":
        _TENSOR.grad.__set__(owner, None if is_absent else value)
    elif layout and name in layout.slots:
        layout.slots[name].__delete__(owner) if is_absent else layout.slots[name].__set__(owner, value)
    else:
        scope, key = owner if type(owner) is Variable else (object.__getattribute__(owner, "__dict__"), name)
        scope.pop(key) if is_absent else scope.update({key: value})


def _refill(base: Any, container: Any, saved: Contents) -> None:
    base.clear(container)
    if saved.keys is None:
        (base.update if base is set else base.extend)(container, saved.items)
    for key, item in zip(saved.keys or (), saved.items, strict=False):
        base.__setitem__(container, key, item)


def used_by(value: Any) -> Iterator[tuple[str, Any]]:
    """Yield, with their own names, the further objects that calling this one or its methods can reach."""
    if (kind := type(value)) is types.FunctionType:
        yield from zip(value.__code__.co_freevars, value.__closure__ or (), strict=True)
        yield from (("a default", each) for each in (value.__defaults__, value.__kwdefaults__))
        if not is_library(value.__code__.co_filename):
            yield from _globals(value.__globals__, _names_in(value.__code__), "", set())
    elif kind in (types.MethodType, types.BuiltinMethodType):
        yield from (("self", value.__self__), ("", getattr(value, "__func__", None)))
    elif kind in (staticmethod, classmethod, property):
        yield "", value.fget if kind is property else value.__func__
    elif kind is functools.partial:
        yield from (("", value.func), ("args", value.args), ("keywords", value.keywords))
    elif issubclass(kind, type) and is_users(value):
        yield from ((base.__name__, base) for base in value.__bases__)
        yield from (("", each) for each in vars(value).values() if type(each) is types.FunctionType)
    elif issubclass(kind, Tensor):
        yield "hooks", _TENSOR._backward_hooks.__get__(value)
        yield "hooks", _TENSOR._post_accumulate_grad_hooks.__get__(value)
    if is_users(kind):
        yield kind.__name__, kind


def _globals(scope: dict[str, Any], names: list[str], prefix: str, seen: set[int]) -> Iterator[tuple[str, Variable]]:
    seen.add(id(scope))
    for name in names:
        value = scope.get(name)
        if type(value) is not types.ModuleType:
            yield prefix + name, Variable(scope, name)
        elif id(vars(value)) not in seen and _is_users_module(value):
            yield from _globals(vars(value), names, f"{prefix}{name}.", seen)


@functools.lru_cache(4096)
def _names_in(code: types.CodeType) -> list[str]:
    inner = (name for each in code.co_consts if type(each) is types.CodeType for name in _names_in(each))
    return list(dict.fromkeys([*code.co_names, *inner]))


@_by_class
def is_users(kind: type) -> bool:
    """Say whether a class is the program's own, and not an installed library's."""
    name = str(kind.__module__)
    module = sys.modules.get(name)
    is_known = name.partition(".")[0] in (*sys.stdlib_module_names, "torch")
    return name == "__main__" or (_is_users_module(module) if module else not is_known)


def _is_users_module(module: types.ModuleType) -> bool:
    return not is_library(file) if isinstance(file := vars(module).get("__file__"), str) else False


def inner_tensors(tensor: Tensor) -> dict[str, Tensor] | None:
    """Return the tensors that hold a tensor's elements, or None for an ordinary one that holds them itself."""
    if torch._C._dispatch_keys(tensor).has(torch._C.DispatchKey.Python):
        contents = contents_of(tensor) or Contents(None, (), {})
        inner = {
            name: each for name, each in contents.attributes.items() if isinstance(each, Tensor) and name != "grad"
        }
        return inner or None
    if tensor.is_nested:
        return {"values": _TENSOR.values(tensor)}
    if tensor.layout == torch.sparse_coo:
        return {"indices": tensor._indices(), "values": tensor._values()}
    return None if tensor.layout == torch.strided else {} if tensor.is_mkldnn else {"values": tensor.values()}


@_by_class
def is_iterator(kind: type) -> bool:
    """Look only at what the class holds. `hasattr` would run a descriptor, and a mock's makes a new mock each time."""
    return callable(next((vars(base)["__next__"] for base in kind.__mro__ if "__next__" in vars(base)), None))


def is_array(value: object) -> bool:
    return (numpy := sys.modules.get("numpy")) is not None and issubclass(type(value), (numpy.ndarray, numpy.generic))
