"""Follows a program's main thread through its modules, functions, backward passes, optimizers and data loaders.

It is for contained runs only: it takes the place of a debugger or a coverage tool, and slows Python down.
"""

from __future__ import annotations

import atexit
import contextlib
import dataclasses
import os
import sys
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from types import CodeType, FrameType
from typing import Any

import torch
from torch.utils.data import dataloader

from torchglass.dynamo import cache
from torchglass.formats.files import is_library
from torchglass.profiling import autograd, clock

MODULE, FUNCTION, STATEMENTS, COMPILED = "module", "function", "statements", "compiled"
OPTIMIZER, BACKWARD, DATA = "optimizer", "backward", "data"
REST = "the rest"
_MOST_SPANS = 100_000
_OF_PYTORCH: dict[CodeType, str] = {
    torch.nn.Module._wrapped_call_impl.__code__: MODULE,
    torch.optim.Optimizer.profile_hook_step(lambda: None).__code__: OPTIMIZER,
    torch.autograd.backward.__code__: BACKWARD,
    torch.autograd.grad.__code__: BACKWARD,
    dataloader.DataLoader.__iter__.__code__: DATA,
    dataloader._BaseDataLoaderIter.__next__.__code__: DATA,
}
_KINDS = {id(code): kind for code, kind in _OF_PYTORCH.items()}
TraceFunction = Callable[[FrameType, str, Any], Any]


@dataclasses.dataclass(eq=False)
class Part:
    """Something that the program calls."""

    kind: str
    subject: Any
    """The module, the optimizer or the code."""
    name: str
    calls: int = 0
    seconds: float = 0


@dataclasses.dataclass(eq=False, slots=True)
class Span:
    """One call of a part."""

    part: Part
    parent: Span | None
    is_closed: bool
    """Whether what it calls is left out."""
    start: float = 0
    end: float = 0
    inner: float = 0
    """The seconds of the spans in it."""
    signature: object = None
    frame: int = 0
    """The id of the frame whose return ends it."""

    @property
    def seconds(self) -> float:
        return self.end - self.start

    def around(self) -> Iterator[Span]:
        """Yield the spans that it is inside of, innermost first."""
        span = self.parent
        while span:
            yield span
            span = span.parent


class SpanTracer:
    def __init__(self) -> None:
        self.parts: dict[tuple[str, int], Part] = {}
        self.spans: deque[Span] = deque(maxlen=_MOST_SPANS)
        """Those that have ended, in that order."""
        self.current: Span | None = None
        self._is_on, self._left_out = False, 0.0
        self._users: dict[str, bool] = {}
        for function in (self._on_call, self._on_event):
            cache.hide_from_dynamo(function.__code__)

    def start(self) -> None:
        self._is_on = True
        sys.settrace(self._on_call)

    def stop(self) -> None:
        self._is_on = False
        sys.settrace(None)

    def stop_in_forks_and_at_exit(self) -> None:
        atexit.register(self.stop)
        os.register_at_fork(after_in_child=self.stop)

    def now(self) -> float:
        return clock.settled() - self._left_out

    @contextlib.contextmanager
    def untraced(self) -> Iterator[None]:
        earlier = sys.gettrace()
        sys.settrace(None)
        try:
            yield
        finally:
            sys.settrace(earlier if self._is_on else None)

    @contextlib.contextmanager
    def untimed(self) -> Iterator[None]:
        began, before = time.perf_counter(), self._left_out
        try:
            yield
        finally:
            self._left_out = before + time.perf_counter() - began

    @property
    def is_listening(self) -> bool:
        return self._is_on and not (self.current and self.current.is_closed)

    def is_users(self, code: CodeType) -> bool:
        if (file := code.co_filename) not in self._users:
            self._users[file] = not is_library(file) and os.path.isfile(file)
        return self._users[file]

    def begin(self, kind: str, subject: Any, name: Callable[[], str], is_closed: bool = False) -> Span:
        if (part := self.parts.get((kind, id(subject)))) is None:
            part = self.parts[kind, id(subject)] = Part(kind, subject, name())
        part.calls += 1
        self.current = Span(part, self.current, is_closed, self.now())
        return self.current

    def end(self, result: object) -> None:
        if span := self.current:
            if span.part.calls == 1:
                clock.note(autograd.leaves(result))
            span.end, self.current = self.now(), span.parent
            span.part.seconds += span.seconds
            if span.parent:
                span.parent.inner += span.seconds
            self.spans.append(span)

    def entered(self, span: Span, frame: FrameType) -> TraceFunction:
        """Return what is to see the further events of a span's frame."""
        span.frame, frame.f_trace_lines = id(frame), False
        return self._on_event

    def _on_call(self, frame: FrameType, event: str, argument: object) -> TraceFunction | None:
        if (outer := self.current) and outer.is_closed:
            return None
        code = frame.f_code
        if kind := _KINDS.get(id(code)):
            span = self._of_pytorch(kind, frame)
            return self.entered(span, frame) if span else None
        if not self.is_users(code) or code.co_name[0] == "<":
            return None
        name = getattr(code, "co_qualname", code.co_name).rpartition("<locals>.")[2]
        return self.entered(self.begin(FUNCTION, code, lambda: f"{name}()"), frame)

    def _of_pytorch(self, kind: str, frame: FrameType) -> Span | None:
        if kind == MODULE:
            module = frame.f_locals["self"]
            return self.begin(kind, module, lambda: module_name(module), is_closed=True)
        if kind == OPTIMIZER:
            optimizer, *rest = frame.f_locals["args"]
            if self.current and self.current.part.subject is optimizer:  # It calls the step of its base class.
                return None
            has_closure = any(map(callable, (*rest, *frame.f_locals["kwargs"].values())))
            return self.begin(kind, optimizer, lambda: f"the step of {type(optimizer).__name__}", not has_closure)
        words = "the backward" if kind == BACKWARD else "waiting for data"
        return self.begin(kind, frame.f_code, lambda: words, is_closed=True)

    def _on_event(self, frame: FrameType, event: str, argument: object) -> TraceFunction:
        if event == "return" and self._is_on and self.current and self.current.frame == id(frame):
            self.end(argument)
        return self._on_event


def module_name(module: torch.nn.Module) -> str:
    kind = type(vars(module).get("_modules", {}).get("_orig_mod", module))
    return f"the loss {kind.__name__}" if kind.__module__ == torch.nn.modules.loss.__name__ else kind.__name__


def split(spans: Iterable[Span], seconds: float) -> dict[str, float]:
    """Divide a stretch of time among the parts, each without those inside it. The longest comes first."""
    own: Counter[str] = Counter()
    for span in spans:
        own[span.part.name] += span.seconds - span.inner  # type: ignore[assignment]
    return {**dict(own.most_common()), REST: max(0, seconds - sum(own.values()))}
