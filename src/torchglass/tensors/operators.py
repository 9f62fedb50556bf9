"""Tells what an operator does besides computing its result."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from types import FunctionType
from typing import Any

import torch
from torch import Tensor

from torchglass.tensors import tensors_in

_BUILT_IN = ("aten", "prims", "profiler", "mkl", "mkldnn", "onednn", "quantized")
_COMPILERS_OWN = (
    "prim",
    "inductor",
    "inductor_prims",
    "rngprims",
    "mkldnn_prepacked",
    "_quantized",
    "flex_lib",
    "_native",
)
_DISTRIBUTED = ("c10d", "_c10d", "_dtensor", "fsdp", "symm_mem", "torch.distributed")
_EFFECTS = ("_print", "print", "call_torchbind", "with_effects", "manual_seed", "set_rng_state")
_EFFECT_LIBRARIES = ("streams", "debugprims")
_CALLERS_OF_THE_PROGRAM = ("flat_apply", "invoke_leaf_function", "trace_wrapped", "register_hook")
_CALLING_LIBRARIES = ("torch._dynamo.external_utils", "torch._dynamo.compiled_autograd")
_PURE_PACKAGES = ("torch", "builtins", "operator", "_operator", "math", "einops")


class Unsafe(Exception):
    """Running the graph a second time could change the program. The message says why."""


class Unavailable(Exception):
    """Something that a replay of this call needs was not kept. The message says what."""


class Recorded:
    """An operation that only repeats what a custom operator did in the real call."""

    namespace: str
    __name__: str
    changes: Sequence[int]
    """The indices of the operands that it writes to."""


def require_harmless(target: Any) -> None:
    """Raises `Unsafe` for the target of a node, or an operator, that must run only once and cannot be reused."""
    target = _first_overload(target)
    is_operator = isinstance(target, torch._ops.OperatorBase)
    library, name = str(target.namespace) if is_operator else _module_of(target), name_of(target)
    if library.startswith(_DISTRIBUTED):
        raise Unsafe(f"it has the collective `{name}`, which every rank would have to repeat")
    if is_custom(target) and library not in _EFFECT_LIBRARIES:
        return
    if name in _EFFECTS or library in _EFFECT_LIBRARIES:
        raise Unsafe(f"`{name}` may have a side effect, which a replay would repeat")
    if name in _CALLERS_OF_THE_PROGRAM or library in _CALLING_LIBRARIES:
        raise Unsafe(f"`{name}` calls the program's own code, which may have a side effect that a replay would repeat")
    if not is_operator:
        require_not_the_programs(target)


def require_not_the_programs(function: Any) -> None:
    """Raises `Unsafe` for code that is not PyTorch's, or that PyTorch merely wraps. Reading it would prove nothing."""
    cells = function.__closure__ or () if isinstance(function, FunctionType) else ()
    wrapped = [*(cell.cell_contents for cell in cells), getattr(function, "__self__", None), *_parts_of(function)]
    for each in function, *filter(callable, wrapped):
        if not isinstance(each, torch._ops.OperatorBase) and _module_of(each).partition(".")[0] not in _PURE_PACKAGES:
            name = getattr(each, "__name__", type(each).__name__)
            raise Unsafe(f"`{name}` is the program's own code, and may have a side effect that a replay would repeat")


def _parts_of(function: Any) -> list[Any]:
    return [function.func, *function.args] if isinstance(function, functools.partial) else []


def _module_of(function: Any) -> str:
    if isinstance(function, FunctionType):  # `functools.wraps` copies `__module__`.
        return str(function.__globals__.get("__name__"))
    if isinstance(function, torch.jit.ScriptFunction):
        return "TorchScript"
    owner = getattr(function, "__objclass__", None) or type(getattr(function, "__self__", function))
    return str(getattr(function, "__module__", None) or owner.__module__)


def _first_overload(target: Any) -> Any:
    return getattr(target, target.overloads()[0]) if type(target) is torch._ops.OpOverloadPacket else target  # type: ignore[no-untyped-call]


def is_custom(target: Any) -> bool:
    """Say whether it is an operator that does not come with PyTorch."""
    op = _first_overload(target)
    return isinstance(op, torch._ops.OpOverload) and op.namespace not in (*_BUILT_IN, *_COMPILERS_OWN)


def packet_of(target: Any) -> Any:
    """Return what the overloads of an operator have in common."""
    return _first_overload(target).overloadpacket


def name_of(target: Any) -> str:
    """Return a name such as "log", for `torch.log`, `Tensor.log` and `aten.log.default` alike."""
    return str(getattr(target, "__name__", target)).partition(".")[0]


def is_built_in(op: Any) -> bool:
    """Say whether `import torch` is enough to call it."""
    return op.namespace in _BUILT_IN and not name_of(op).startswith("inductor_")


def is_collective(op: Any) -> bool:
    return str(getattr(op, "namespace", "")).startswith(_DISTRIBUTED)


def is_view(op: Any) -> bool:
    """Say whether it shows old elements in a new way. `lift_fresh` only pretends to: it introduces a literal."""
    name = name_of(op)
    return name != "lift_fresh" and (
        name == "_unsafe_view" or getattr(op, "is_view", False) or has_tag(op, "inplace_view")
    )


def is_uninitialised(op: Any) -> bool:
    return name_of(op).removeprefix("new_").startswith("empty")


def has_tag(op: Any, name: str) -> bool:
    return getattr(torch.Tag, name) in getattr(op, "tags", ())


def draws(op: Any, args: Any, kwargs: Any) -> bool:
    """Say whether this call takes random numbers."""
    if not has_tag(op, "nondeterministic_seeded") or name_of(op).endswith("_backward"):
        return False
    given = bound(op, args, kwargs)
    return given.get("dropout_p") != 0 and given.get("dropout") != 0 and given.get("train") is not False


def written(op: Any, args: Any, kwargs: Any) -> list[Tensor]:
    """Return the operands whose elements this call changes."""
    if is_view(op):
        return []
    if isinstance(op, Recorded):
        return [args[index] for index in op.changes]
    if not hasattr(op, "_schema"):  # A Triton kernel, or Inductor's code, may write to any.
        return tensors_in((args, kwargs)) if "kernel" in name_of(op) else []
    if not (op._schema.is_mutable or "batch_norm" in name_of(op)):
        return []
    given = bound(op, args, kwargs)
    names = {each.name for each in op._schema.arguments if each.alias_info and each.alias_info.is_write}
    if "batch_norm" in name_of(op) and given.get("training") and "functional" not in name_of(op):
        names |= {"running_mean", "running_var"}  # Their schemas keep quiet about it.
    return tensors_in([value for name, value in given.items() if name in names])


def produced(op: Any, args: Any, kwargs: Any, result: object) -> list[Tensor]:
    """Return the tensors that this call gave new elements to."""
    changed = written(op, args, kwargs)
    return [*(tensor for tensor in tensors_in(result) if all(tensor is not each for each in changed)), *changed]


def bound(op: Any, args: Any, kwargs: Any) -> dict[str, Any]:
    return {
        argument.name: args[index] if index < len(args) else kwargs.get(argument.name, argument.default_value)
        for index, argument in enumerate(op._schema.arguments)
    }
