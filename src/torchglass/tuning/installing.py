"""Puts a compile in force on the live objects of the program, as its patch would, and takes it away again."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any

import torch
from torch import nn

from torchglass.dynamo import patches
from torchglass.dynamo.private import find
from torchglass.formats.files import is_torch
from torchglass.tuning import loop_bodies
from torchglass.tuning.loop_bodies import LoopBody
from torchglass.tuning.own_compiles import Switch

WRAPPING_TOP_FRAME = "torch._dynamo.config.patch(wrap_top_frame=True)"
_ABSENT = object()


class Installation:
    """Compiled callables, and the places where they go. They keep their compiled code while they are not in force."""

    def __init__(self) -> None:
        self._steps: list[Callable[[], contextlib.AbstractContextManager[Any]]] = []
        self._bodies: dict[FunctionType, list[LoopBody]] = {}
        self._codes: dict[FunctionType, Any] = {}

    @contextlib.contextmanager
    def in_force(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            for function, code in self._codes.items():
                stack.enter_context(_with_code(function, code))
            for step in self._steps:
                stack.enter_context(step())
            yield

    def add(self, step: Callable[[], contextlib.AbstractContextManager[Any]]) -> None:
        self._steps.append(step)

    def modules(self, modules: list[nn.Module], keywords: dict[str, Any]) -> None:
        for module in modules:
            with find("_dynamo.config").patch({"wrap_top_frame": True} if needs_a_frame(module) else {}):
                compiled = torch.compile(module._call_impl, **keywords)
            self.add(functools.partial(_with_entry, vars(module), "_compiled_call_impl", compiled))

    def function(self, function: FunctionType, keywords: dict[str, Any]) -> None:
        self._relay(function, torch.compile(_copy(function), **keywords))

    def optimizer(self, optimizer: torch.optim.Optimizer, keywords: dict[str, Any]) -> None:
        """All optimizers of a class share one function, which another region may have taken over already."""
        step: Any = type(optimizer).step
        compiled, earlier = torch.compile(_copy(step).__get__(optimizer), **keywords), _copy(step)
        earlier.__code__ = self._codes.get(step, step.__code__)

        def either(self: object, *args: Any, **kwargs: Any) -> Any:
            return compiled(*args, **kwargs) if self is optimizer else earlier(self, *args, **kwargs)

        self._relay(step, either)

    def body(self, body: LoopBody, around: FunctionType | None, keywords: dict[str, Any]) -> None:
        """`around` is the function that has the loop, if saved calls run that function."""
        compiled = torch.compile(_copy(body.function), **keywords)
        self._relay(body.function, compiled)
        if around:
            self._bodies.setdefault(around, []).append(body)
            self._codes[around] = loop_bodies.code_that_calls(self._bodies[around])
            self.add(functools.partial(_with_entry, body.scope, body.name, compiled))

    def switches(self, switches: list[Switch], keywords: dict[str, Any]) -> None:
        for switch in switches:
            # A mode takes the place of the options that PyTorch has made of the earlier one.
            changes: dict[str, Any] = {"options": None, **keywords} if keywords.get("mode") else keywords
            function = switch.function.with_options(changes) if keywords else switch.function
            self.add(functools.partial(_with_entry, vars(switch), "active", function.wrapper))

    def _relay(self, function: FunctionType, target: Callable[..., Any]) -> None:
        """Have a function pass its calls on. Exchanging its code reaches every caller, whatever name that uses."""
        free = ", ".join(function.__code__.co_freevars)
        text = (
            f"def outer({free}):\n"
            "    def relay(*_args, **_kwargs):\n"
            f"        {f'nonlocal {free}' if free else 'pass'}\n"
            "        _target = 'target'\n"
            "        return _target(*_args, **_kwargs)\n"
            "    return relay"
        )
        made: dict[str, Any] = {}
        exec(text, made)
        code = made["outer"](*function.__code__.co_freevars).__code__
        code = code.replace(co_consts=tuple(target if each == "target" else each for each in code.co_consts))
        patches.skip_code(code)
        self._codes[function] = code


def needs_a_frame(module: nn.Module) -> bool:
    """Say whether a module's `forward` is PyTorch's own, which `Module.compile` alone leaves to run eagerly."""
    code = getattr(type(module).forward, "__code__", None)
    return code is not None and is_torch(code.co_filename)


def _copy(function: FunctionType) -> FunctionType:
    copy = FunctionType(
        function.__code__, function.__globals__, function.__name__, function.__defaults__, function.__closure__
    )
    copy.__kwdefaults__, copy.__qualname__ = function.__kwdefaults__, function.__qualname__
    return copy


@contextlib.contextmanager
def _with_code(function: FunctionType, code: Any) -> Iterator[None]:
    earlier, function.__code__ = function.__code__, code
    try:
        yield
    finally:
        function.__code__ = earlier


@contextlib.contextmanager
def _with_entry(entries: dict[str, Any], name: str, value: object) -> Iterator[None]:
    earlier, entries[name] = entries.get(name, _ABSENT), value
    try:
        yield
    finally:
        entries.pop(name) if earlier is _ABSENT else entries.update({name: earlier})
