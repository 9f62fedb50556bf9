"""Reports each callable that `torch.compile` makes, and finds the one whose call is running."""

from __future__ import annotations

import contextlib
import sys
import traceback
from collections.abc import Callable
from types import MethodType
from typing import Any

import torch

from torchglass.dynamo import patches
from torchglass.dynamo.functions import describe
from torchglass.dynamo.private import find
from torchglass.formats.files import is_torch
from torchglass.formats.stacks import Place, absolute

CONTEXT = find("_dynamo.eval_frame:_TorchDynamoContext")
_FILE = getattr(find("_dynamo.eval_frame"), "__file__", None)
_ENTRY_POINTS = ("torch", "torch._dynamo.eval_frame", "torch.compiler", "torch.nn.modules.module")
"""The modules through which a program asks for a compile. From any other, PyTorch is compiling for its own ends."""


def observing_new(observer: Callable[[Any, object], None]) -> contextlib.AbstractContextManager[None]:
    """Call `observer` with the context that holds a wrapper's options, and with what is being wrapped."""

    def on_wrap(context: Any, fn: object) -> None:
        if is_compiling_context(context):
            observer(context, fn)

    return patches.observed(getattr(CONTEXT, "__call__", None), on_wrap)  # noqa: B004


def is_compiling_context(context: Any) -> bool:
    """Say whether a context compiles, unlike those of `disable`, `run` and `export`."""
    return issubclass(type(context), CONTEXT) and callable(context.callback) and not getattr(context, "export", False)


def at_next_call(context: Any, action: Callable[[], None]) -> Callable[[], None]:
    """Run `action` at the wrapper's next call, and add nothing to later calls. Returns what cancels it."""

    def cancel() -> None:
        context.enter_exit_hooks = [each for each in context.enter_exit_hooks if each is not hook]

    def hook() -> Callable[[], object]:
        cancel()
        action()
        return tuple  # Dynamo calls this on the way out.

    patches.skip_code(hook.__code__)
    context.enter_exit_hooks = [*context.enter_exit_hooks, hook]
    return cancel


def running() -> tuple[Any, object] | None:
    """Return the context and the function of the innermost wrapper that is being called on this thread."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        code = frame.f_code
        if code.co_filename == _FILE and "self" in code.co_freevars and code.co_name in ("compile_wrapper", "_fn"):
            scope = frame.f_locals
            if is_compiling_context(scope["self"]):
                return scope["self"], scope.get("fn")
    return None


def context_of(wrapper: Any) -> Any:
    """Return the context behind what `torch.compile` returned."""
    if isinstance(wrapper, torch.nn.Module):
        return vars(wrapper)["dynamo_ctx"]
    values = (cell.cell_contents for cell in wrapper.__closure__ or ())
    return next(filter(is_compiling_context, values))


def is_fullgraph(context: Any) -> bool:
    return bool(getattr(context, "fullgraph", getattr(context, "error_on_graph_break", False)))


def dispatch_modes() -> tuple[str, ...]:
    stack = (
        find("utils._python_dispatch:_get_current_dispatch_mode_stack")()
        if torch._C._len_torch_dispatch_stack()
        else ()
    )
    return tuple(type(mode).__name__ for mode in stack)


def is_asked_for(*, or_copied: bool = False) -> bool:
    """Say whether the wrapper that is being made is the program's, and not PyTorch's own or a copy."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        module = str(frame.f_globals.get("__name__"))
        if not is_torch(frame.f_code.co_filename):
            return True
        if frame.f_code.co_name == "__setstate__":
            return or_copied
        if not (module in _ENTRY_POINTS or module.startswith("torchglass")):
            return False
    return False


def has_only_torchs_code(target: Any) -> bool:
    """Say whether `Module.compile()` is wrapping a module in which Dynamo skips every frame."""
    if type(target) is not MethodType or target.__func__ is not torch.nn.Module._call_impl:
        return False
    pending: list[Any] = [target.__self__]
    for module in pending:
        fields = vars(module)
        has_hooks = fields.get("_forward_hooks") or fields.get("_forward_pre_hooks")
        if has_hooks or not (function := describe(module)) or not is_torch(function.file):
            return False
        pending += (each for each in fields["_modules"].values() if each is not None)
    return True


def place_of(target: Any) -> Place | None:
    """Return where the function or module that a wrapper compiles is defined."""
    if type(target) is MethodType and target.__func__ in (torch.nn.Module.__call__, torch.nn.Module._call_impl):
        target = target.__self__
    function = describe(target)
    return Place(absolute(function.file), function.line, function.qualified_name) if function else None
