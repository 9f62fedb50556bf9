"""Works out which function of the user's a frame belongs to."""

from __future__ import annotations

import functools
import gc
import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from types import BuiltinFunctionType, CellType, CodeType, FunctionType, MethodType

import torch

from torchglass.dynamo import features
from torchglass.dynamo.private import find

_FORWARDS_ALL = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS
_DEEPEST_WRAPPING = 50


@dataclass(frozen=True)
class UserFunction:
    """A function as its author would name it."""

    name: str
    qualified_name: str
    file: str
    line: int

    @classmethod
    def of_code(cls, code: CodeType) -> UserFunction:
        qualified = getattr(code, "co_qualname", code.co_name).rpartition("<locals>.")[2]
        # Generated code is often renamed in co_name alone.
        qualified = qualified if qualified.endswith(code.co_name) else code.co_name
        return cls(code.co_name, qualified, code.co_filename, code.co_firstlineno)


def root_of(code: CodeType) -> CodeType:
    """The code that a resume function is the rest of. Any other code is its own root."""
    metadata = None if (table := find(features.RESUME_METADATA)) is None else table.get(code)
    return code if metadata is None else metadata.code


def user_function(root: CodeType, closure: dict[str, CellType]) -> UserFunction:
    """Looks through decorators: what Dynamo compiles is often a `wrapper` or an `inner` that many functions share."""
    cells = [closure[name] for name in root.co_freevars if name in closure]
    values = gc.get_referents(*cells)  # Unlike `cell_contents`, this passes over empty cells.
    callables = [value for value in values if callable(value) and not _is_a(value, type)]
    wrapped: object = None
    if len(callables) == 1 and root.co_flags & _FORWARDS_ALL == _FORWARDS_ALL:
        wrapped = callables[0]
    elif any(type(value) in (FunctionType, MethodType) for value in callables):
        # A frame does not know its function, and only that says what it wraps. The search is slow, so it comes last.
        functions = (f for f in functions_of([root]) if list(map(id, f.__closure__ or ())) == list(map(id, cells)))
        wrapped = next((vars(function).get("__wrapped__") for function in functions), None)
    return describe(wrapped) or UserFunction.of_code(root)


def functions_of(codes: Sequence[CodeType]) -> list[FunctionType]:
    """Every function object that has one of these codes. This walks the whole heap."""
    return [referrer for referrer in gc.get_referrers(*codes) if type(referrer) is FunctionType] if codes else []


def describe(target: object) -> UserFunction | None:
    """The function under any wrappers. This looks only at types and dictionaries, so that no user code runs."""
    method: tuple[str, str] | None = None
    for _ in range(_DEEPEST_WRAPPING):
        if type(target) is MethodType:
            target = target.__func__
        elif type(target) is functools.partial:
            target = target.func
        elif type(target) is CodeType:
            return UserFunction.of_code(target)
        elif type(target) is BuiltinFunctionType:
            return UserFunction(target.__name__, target.__name__, "<built-in>", 0)
        elif type(target) is not FunctionType:
            if not callable(target):
                break
            method = type(target).__name__, "forward" if _is_a(target, torch.nn.Module) else "__call__"
            target = inspect.getattr_static(target, method[1], None)
        elif "__wrapped__" in vars(target):
            target = vars(target)["__wrapped__"]
        else:
            known = UserFunction.of_code(target.__code__)
            # An object is known by its own class, whichever base defines the method.
            return UserFunction("_".join(method), ".".join(method), known.file, known.line) if method else known
    return None


def _is_a(value: object, kind: type) -> bool:
    return issubclass(type(value), kind)  # isinstance would ask a proxy for its __class__.
