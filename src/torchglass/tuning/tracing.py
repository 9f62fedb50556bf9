"""Adds to the spans what tuning needs: the bodies of loops, the program's own compiles, and each call's arguments."""

from __future__ import annotations

import functools
import inspect
import itertools
import sys
import traceback
from collections.abc import Callable
from types import CodeType, FrameType, FunctionType
from typing import Any

import torch

from torchglass.dynamo import cache
from torchglass.dynamo.functions import functions_of
from torchglass.profiling.spans import FUNCTION, MODULE, OPTIMIZER, STATEMENTS, Span, SpanTracer, TraceFunction
from torchglass.tensors import walking
from torchglass.tuning.loop_bodies import LoopBody, Loops

Arguments = tuple[tuple[Any, ...], dict[str, Any]]
_DEEPEST, _MOST_ITEMS = 4, 32


class Tracer(SpanTracer):
    def __init__(self, loops: dict[int, tuple[CodeType, Loops]] | None = None) -> None:
        """`loops` may be another tracer's, so that both find the same bodies."""
        super().__init__()
        self.loops = {} if loops is None else loops
        cache.hide_from_dynamo(self._on_line.__code__)

    def called(self, span: Span, frame: FrameType, arguments: Callable[[], Arguments]) -> None:
        """Take note of a call that could be run again."""

    def follow_running_files(self) -> None:
        """Trace the lines of the files that began before tracing did."""
        for frame, _ in traceback.walk_stack(sys._getframe()):
            if frame.f_code.co_name == "<module>" and self.is_users(frame.f_code) and self._loops_of(frame.f_code):
                frame.f_trace = self._on_line

    def entered(self, span: Span, frame: FrameType) -> TraceFunction:
        part, code = span.part, frame.f_code
        if part.kind == MODULE or (part.kind == OPTIMIZER and span.is_closed):
            first = 0 if part.kind == MODULE else 1
            self.called(span, frame, lambda: (frame.f_locals["args"][first:], frame.f_locals["kwargs"]))
        elif part.kind == FUNCTION and not code.co_flags & (inspect.CO_GENERATOR | inspect.CO_COROUTINE):
            self.called(span, frame, lambda: _arguments_of(frame))
            with self.untimed():
                if self._loops_of(code):
                    span.frame = id(frame)
                    return self._on_line
        return super().entered(span, frame)

    def _loops_of(self, code: CodeType) -> Loops:
        if id(code) not in self.loops:
            self.loops[id(code)] = code, Loops(code)
        return self.loops[id(code)][1]

    def _on_line(self, frame: FrameType, event: str, argument: object) -> TraceFunction:
        if not self._is_on:
            return self._on_line
        body: LoopBody | None = None
        if self.current and self.current.part.kind == STATEMENTS and self.current.part.subject.code is frame.f_code:
            body = self.current.part.subject
        if body and (event == "return" or not body.has_line(frame.f_lineno)):
            results = tuple(map(frame.f_locals.get, body.results))
            self.end(results[0] if len(results) == 1 else results)
            body = None
        if event == "line" and not body and (loops := self.loops[id(frame.f_code)][1]).may_begin(frame.f_lineno):
            variables = frame.f_locals
            if (new := loops.body_at(frame.f_lineno, variables, frame.f_globals)) is not None:
                span = self.begin(STATEMENTS, new, lambda: new.words)
                self.called(span, frame, lambda: (tuple(map(variables.get, new.parameters)), {}))
        self._on_event(frame, event, argument)
        return self._on_line


@functools.cache
def only_function(code: CodeType) -> FunctionType | None:
    """Return the function that has this code, unless there are several, as a closure may have."""
    functions = functions_of([code])
    return functions[0] if len(functions) == 1 else None


def _arguments_of(frame: FrameType) -> Arguments:
    names, rest, keywords, values = inspect.getargvalues(frame)
    positional, named = names[: frame.f_code.co_argcount], names[frame.f_code.co_argcount :]
    args = (*map(values.get, positional), *(values[rest] if rest else ()))
    return args, {**{name: values[name] for name in named}, **(values[keywords] if keywords else {})}


class Signature:
    """What a compile may depend on in a call's arguments. Numbers are left out, since some differ in each call."""

    def __init__(self, value: object) -> None:
        self.elements = self.tensors = 0
        with torch._C.DisableTorchFunction():
            self._form = torch.is_grad_enabled(), self._form_of(value, _DEEPEST + 2)

    def _form_of(self, value: Any, depth: int) -> object:
        kind = type(value)
        if issubclass(kind, torch.Tensor):
            if value.is_nested or torch.nn.parameter.is_lazy(value):
                return kind
            self.elements, self.tensors = self.elements + value.numel(), self.tensors + 1
            return tuple(value.shape), value.dtype, value.requires_grad
        if issubclass(kind, torch.nn.Module):
            return vars(value).get("training")
        if value is None or kind is bool:
            return value
        if not depth or kind in walking.ATOMS or issubclass(kind, type | FunctionType | torch.optim.Optimizer):
            return None
        if (contents := walking.contents_of(value)) is None:
            return None
        parts = itertools.islice(itertools.chain(contents.items, contents.attributes.values()), _MOST_ITEMS)
        return tuple(form for part in parts if (form := self._form_of(part, depth - 1)) is not None)

    def __hash__(self) -> int:
        return hash(self._form)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Signature) and self._form == other._form
