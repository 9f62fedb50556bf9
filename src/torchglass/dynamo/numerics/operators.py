"""What an operator does besides computing its result."""

from __future__ import annotations

import builtins
import collections
import dis
import inspect
import io
import itertools
import logging
import os
import random
import time
from collections.abc import Iterator
from types import CodeType, FunctionType, GeneratorType, ModuleType
from typing import Any

import torch
from torch import Tensor

from torchglass.dynamo.numerics.tensors import computable, tensors_in
from torchglass.dynamo.private import find

_BUILT_IN = ("aten", "prims", "profiler", "mkl", "mkldnn", "onednn", "quantized")
_DISTRIBUTED = ("c10d", "_c10d", "_dtensor", "fsdp", "symm_mem", "torch.distributed")
_EFFECTS = ("_print", "print", "call_torchbind", "with_effects", "invoke_leaf_function", "manual_seed", "set_rng_state")
_EFFECT_LIBRARIES = ("streams", "debugprims", "torch._dynamo.external_utils", "torch._dynamo.compiled_autograd")
_STATEFUL = (itertools.count, GeneratorType, io.IOBase, logging.Logger, random.Random, torch.Generator)
_CONTAINERS = (list, dict, set, bytearray, collections.deque)
_CONTAINER_WRITES = {
    *("STORE_SUBSCR", "DELETE_SUBSCR", "STORE_SLICE", "append", "appendleft", "extend", "insert", "add", "update"),
    *("setdefault", "pop", "popleft", "popitem", "remove", "discard", "clear", "sort", "reverse", "rotate"),
}
_OUTSIDE_WORLD = (print, open, input, logging, os, random, time)


class Unsafe(Exception):
    """Running the graph a second time could change the program. The message says why."""


def require_harmless(target: Any) -> None:
    """Raises `Unsafe` for the target of a node, or an operator, that must run only once."""
    target = _first_overload(target)
    is_operator = isinstance(target, torch._ops.OperatorBase)
    library = str(getattr(target, "namespace" if is_operator else "__module__", ""))
    name = name_of(target)
    if library.startswith(_DISTRIBUTED):
        raise Unsafe(f"it has the collective `{name}`, which every rank would have to repeat")
    if library.partition(".")[0] == "torch" or library in (*_BUILT_IN, *_EFFECT_LIBRARIES, "higher_order"):
        has_effect = name in _EFFECTS or library in _EFFECT_LIBRARIES
    elif is_operator:
        has_effect = _declares_effect(target) or any(map(_keeps_state, _kernels(target)))
    else:
        has_effect = _keeps_state(target)
    if has_effect:
        raise Unsafe(f"`{name}` may have a side effect, which a replay would repeat")


def _declares_effect(op: Any) -> bool:
    has_effects = find("_higher_order_ops.effects:_get_effect", "_higher_order_ops.effects:SIDE_EFFECTS.get")
    return not (op._schema.returns or op._schema.is_mutable) or bool(has_effects and has_effects(op))


def _kernels(op: Any) -> list[object]:
    definition = (find("_library.custom_ops:OPDEFS") or {}).get(op._schema.name)
    return [getattr(definition, name, None) for name in ("_init_fn", "_backward_fn", "_setup_context_fn")]


def _keeps_state(function: object) -> bool:
    """A function in a graph is meant to be pure. This sees the usual ways in which one is not: counting and logging."""
    functions = [function] if isinstance(function, FunctionType) else []
    own: list[object] = []
    all_deeds: set[str] = set()
    for each in functions:  # It grows by the helpers that they call in the same module.
        scope = vars(builtins) | each.__globals__ | dict(inspect.getclosurevars(each).nonlocals)
        for line in _lines(each.__code__):
            stores = {one.argval for one in line if one.opname in ("STORE_GLOBAL", "STORE_DEREF")}
            values = [scope.get(one.argval) for one in line if one.opname in ("LOAD_GLOBAL", "LOAD_DEREF")]
            deeds = {one.argval if one.opname in ("LOAD_ATTR", "LOAD_METHOD") else one.opname for one in line}
            if stores.difference(each.__code__.co_cellvars) or any(_is_changed(value, deeds) for value in values):
                return True
            helpers = {one for one in values if isinstance(one, FunctionType) and one.__globals__ is each.__globals__}
            functions += helpers.difference(functions)
            own += values if each is function else ()
            all_deeds |= deeds
    # A container may be changed under another name, or by a helper that it is passed to.
    return any(isinstance(value, _CONTAINERS) and _is_changed(value, all_deeds) for value in own)


def _is_changed(value: object, deeds: set[str]) -> bool:
    """Whether code that can reach this value may change it, given its opcodes and attribute names."""
    if isinstance(value, _STATEFUL) or any(value is each for each in _OUTSIDE_WORLD):
        return True
    if isinstance(value, ModuleType):
        return value is not torch and not deeds.isdisjoint(("random", "stdout", "stderr"))
    if isinstance(value, Tensor):
        return "STORE_SUBSCR" in deeds or any(name.endswith("_") and not name.startswith("_") for name in deeds)
    is_object = hasattr(value, "__dict__") and not callable(value)
    writes = not deeds.isdisjoint(_CONTAINER_WRITES)
    return (is_object and "STORE_ATTR" in deeds) or (writes and (is_object or isinstance(value, _CONTAINERS)))


def _lines(code: CodeType) -> Iterator[list[dis.Instruction]]:
    """The instructions of each line, in nested functions too."""
    line: list[dis.Instruction] = []
    for instruction in dis.get_instructions(code):
        if instruction.starts_line:
            yield line
            line = []
        line.append(instruction)
    yield line
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _lines(constant)


def _first_overload(target: Any) -> Any:
    return getattr(target, target.overloads()[0]) if type(target) is torch._ops.OpOverloadPacket else target  # type: ignore[no-untyped-call]


def is_custom(target: Any) -> bool:
    return isinstance(op := _first_overload(target), torch._ops.OpOverload) and not is_built_in(op)


def name_of(target: Any) -> str:
    """Such as "log", for `torch.log`, `Tensor.log` and `aten.log.default` alike."""
    return str(getattr(target, "__name__", target)).partition(".")[0]


def is_built_in(op: Any) -> bool:
    """Whether `import torch` is enough to call it."""
    return op.namespace in _BUILT_IN and not name_of(op).startswith("inductor_")


def is_view(op: Any) -> bool:
    """Whether it shows old elements in a new way. `lift_fresh` only pretends to: it introduces a literal."""
    name = name_of(op)
    return name != "lift_fresh" and (
        name == "_unsafe_view" or getattr(op, "is_view", False) or has_tag(op, "inplace_view")
    )


def is_uninitialised(op: Any) -> bool:
    return name_of(op).removeprefix("new_").startswith("empty")


def has_tag(op: Any, name: str) -> bool:
    return getattr(torch.Tag, name) in getattr(op, "tags", ())


def draws(op: Any, args: Any, kwargs: Any) -> bool:
    """Whether this call takes random numbers."""
    if not has_tag(op, "nondeterministic_seeded"):
        return False
    given = _bound(op, args, kwargs)
    return given.get("dropout_p") != 0 and given.get("train") is not False


def written(op: Any, args: Any, kwargs: Any) -> list[Tensor]:
    """The operands whose elements this call changes."""
    if is_view(op):
        return []
    if not hasattr(op, "_schema"):  # A Triton kernel, or Inductor's code, may write to any.
        return tensors_in((args, kwargs)) if "kernel" in name_of(op) else []
    if not (op._schema.is_mutable or "batch_norm" in name_of(op)):
        return []
    given = _bound(op, args, kwargs)
    names = {each.name for each in op._schema.arguments if each.alias_info and each.alias_info.is_write}
    if "batch_norm" in name_of(op) and given.get("training") and "functional" not in name_of(op):
        names |= {"running_mean", "running_var"}  # Their schemas keep quiet about it.
    return tensors_in([value for name, value in given.items() if name in names])


def run(op: Any, args: Any, kwargs: Any) -> tuple[Any, list[Tensor]]:
    """The result, and the operands that a custom operator has changed although its schema does not say so."""
    if not is_custom(op):
        return op(*args, **kwargs), []
    declared = set(map(id, written(_first_overload(op), args, kwargs)))
    before = [(tensor, tensor.detach().clone()) for tensor in tensors_in((args, kwargs)) if id(tensor) not in declared]
    result = op(*args, **kwargs)
    return result, [now for now, old in before if not computable(now).allclose(computable(old), 0, 0, equal_nan=True)]


def produced(op: Any, args: Any, kwargs: Any, result: object) -> list[Tensor]:
    """The tensors that this call gave new elements to."""
    changed = written(op, args, kwargs)
    return [*(tensor for tensor in tensors_in(result) if all(tensor is not each for each in changed)), *changed]


def _bound(op: Any, args: Any, kwargs: Any) -> dict[str, Any]:
    return {
        argument.name: args[index] if index < len(args) else kwargs.get(argument.name, argument.default_value)
        for index, argument in enumerate(op._schema.arguments)
    }
