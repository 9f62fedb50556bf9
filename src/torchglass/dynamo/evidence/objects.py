"""Describes the program's real objects, and looks into them."""

from __future__ import annotations

import collections
import functools
import inspect
import itertools
import types
from typing import Any

import torch

from torchglass.dump.facts import TENSOR, Value
from torchglass.dynamo import functions
from torchglass.dynamo.private import find
from torchglass.formats.stacks import Place, absolute

ABSENT: Any = object()

_CONSTANTS = (bool, int, float, type(None))
_LONGEST_CONSTANT = 60
_MOST_BASES = _MOST_DIMENSIONS = 8
_MOST_NUMBERED = 100_000
_FAKE = find("_subclasses.fake_tensor:FakeTensor")
_IN_C = (types.BuiltinFunctionType, types.MethodDescriptorType, types.WrapperDescriptorType)
_OF_A_MODULE = ("_parameters", "_buffers", "_modules")
_next_number = itertools.count()
_numbers: dict[int, int] = {}


def describe(value: Any, *, with_text: bool = False) -> Value:
    kind = type(value)
    name = class_name(kind)
    if any(kind is each for each in _CONSTANTS) or (kind is str and with_text):
        is_huge = kind is int and value.bit_length() > 128
        return Value(name, constant="" if is_huge else repr(value)[:_LONGEST_CONSTANT])
    if kind is torch.Tensor or kind is torch.nn.Parameter or kind is _FAKE:
        return _tensor(value)
    if kind is torch.SymInt or kind is torch.SymFloat or kind is torch.SymBool:
        return Value(name, is_from_data=_is_from_data(value))
    if name.startswith("builtins.") and not callable(value) and kind is not types.ModuleType:
        return Value(name)
    is_a_class = issubclass(kind, type)
    function = functions.describe(value) if callable(value) and not is_a_class else None
    place = (
        Place(absolute(function.file), function.line, function.qualified_name) if function and function.line else None
    )
    own = _name_of(value)
    return Value(name, _bases(value if is_a_class else kind), own, place, instance=None if own else _number(value))


def class_name(kind: type) -> str:
    module, name = (vars(type)[each].__get__(kind) for each in ("__module__", "__qualname__"))
    return f"{module if type(module) is str else ''}.{name}"


def attribute(owner: object, name: str) -> Any:
    """Return an attribute, or `ABSENT` if there is none or only the program's code can say."""
    found = inspect.getattr_static(owner, name, ABSENT)
    if found is ABSENT and issubclass(type(owner), torch.nn.Module):
        held = (item(inspect.getattr_static(owner, each, None), name) for each in _OF_A_MODULE)
        return next((each for each in held if each is not ABSENT), ABSENT)
    kind = type(found)
    if kind is staticmethod or kind is classmethod:
        return found.__func__
    if kind is types.MemberDescriptorType and not issubclass(type(owner), type):  # A slot.
        try:
            return found.__get__(owner)
        except AttributeError:
            return ABSENT
    is_computed = inspect.getattr_static(kind, "__get__", None) is not None and not callable(found)
    return ABSENT if is_computed else found


def item(container: Any, key: object) -> Any:
    kind = type(container)
    if issubclass(kind, dict) and type(key) in (str, int):
        return dict.get(container, key, ABSENT)
    for sequence in (list, tuple, collections.deque):
        if issubclass(kind, sequence) and type(key) is int and 0 <= key < sequence.__len__(container):
            return sequence.__getitem__(container, key)
    return ABSENT


def _tensor(tensor: Any) -> Value:
    with torch._C.DisableTorchFunction():
        dtype, requires_grad = str(tensor.dtype).removeprefix("torch."), tensor.requires_grad
        sizes = None if tensor.is_nested else tuple(tensor.shape)[:_MOST_DIMENSIONS]
    is_parameter = type(tensor) is torch.nn.Parameter
    return Value(
        class_name(torch.nn.Parameter) if is_parameter else TENSOR,
        (TENSOR,) if is_parameter else (),
        dtype=dtype,
        shape=None if sizes is None else tuple(str(size)[:_LONGEST_CONSTANT] for size in sizes),
        requires_grad=requires_grad,
        is_from_data=any(type(size) is not int and _is_from_data(size) for size in sizes or ()),
    )


def _is_from_data(symbol: Any) -> bool:
    return getattr(symbol.node, "_hint", 0) is None


def _bases(kind: type) -> tuple[str, ...]:
    names = [name for name in map(class_name, vars(type)["__mro__"].__get__(kind)[1:-1]) if "._C." not in name]
    return tuple(names[-_MOST_BASES:])


def _name_of(value: Any) -> str:
    kind = type(value)
    if issubclass(kind, type):
        return class_name(value)
    if issubclass(kind, types.ModuleType):
        return name if type(name := inspect.getattr_static(value, "__name__", "")) is str else ""
    if kind is types.MethodType:
        return _name_of(value.__func__) or f"{class_name(type(value.__self__))}.<method>"
    if kind is functools.partial:
        return _name_of(value.func)
    if kind is types.FunctionType:
        return f"{value.__module__ if type(value.__module__) is str else ''}.{value.__qualname__}"
    if any(kind is each for each in _IN_C):
        if type(module := getattr(value, "__module__", None)) is str:
            return f"{module}.{value.__name__}"
        owner = getattr(value, "__objclass__", None) or getattr(value, "__self__", None)
        return f"{_name_of(owner) or class_name(type(owner))}.{value.__name__}"
    return ""


def _number(value: object) -> int | None:
    """Number objects in order, so that records of two runs are alike. A freed object's number may be used again."""
    if id(value) not in _numbers and len(_numbers) < _MOST_NUMBERED:
        _numbers[id(value)] = next(_next_number)
    return _numbers.get(id(value))
