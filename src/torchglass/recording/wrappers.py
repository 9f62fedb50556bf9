"""Keeps track of what `torch.compile` returned, to tell which line made it and whether it was ever used."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import os
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import torch

from torchglass.dump import events
from torchglass.dynamo import stack, wrappers
from torchglass.formats.files import is_torch
from torchglass.formats.stacks import Place, Stack, absolute
from torchglass.recording.ending import program_stack

_MOST_UNUSED = 1000
"""A program that wraps in a loop, and calls nothing, must not fill the memory."""


class WrapperTracker:
    def __init__(self, shielded: Callable[[str], contextlib.AbstractContextManager[None]]) -> None:
        self._shielded = shielded
        self._ids = itertools.count()
        self._known: weakref.WeakKeyDictionary[Any, events.Wrapped] = weakref.WeakKeyDictionary()
        self._unused: dict[int, events.Wrapped] = {}
        self._unexplained: dict[int, events.Wrapped] = {}
        """Those that have led to no compile, and were first called under a dispatch mode or have nothing to trace."""
        self._cancels: weakref.WeakSet[Callable[[], None]] = weakref.WeakSet()
        self._pid = os.getpid()

    @contextlib.contextmanager
    def tracking(self) -> Iterator[None]:
        try:
            with wrappers.observing_new(self._made):
                yield
        finally:
            for cancel in list(self._cancels):
                cancel()

    def running(self) -> events.Wrapped | None:
        """Return the wrapper whose call has led to the present compile."""
        if (found := wrappers.running()) is None:
            return None
        context, target = found
        if context not in self._known and (event := self._event(context, target, ())):
            self._known[context] = event
        if event := self._known.get(context):
            self._unexplained.pop(event.id, None)
        return event

    def adopt(self, context: Any, target: object, calls: Stack) -> None:
        if event := self._event(context, target, calls):
            if known := self._known.get(context):
                event = dataclasses.replace(event, id=known.id)
            self._known[context] = event

    def traced(self) -> None:
        """Count as used the wrappers whose functions the present compile has inlined."""
        codes = stack.traced_code() if self._unused else ()
        places = {(absolute(code.co_filename), code.co_firstlineno) for code in codes or ()}
        for event in list(self._unused.values()):
            if codes is None or (event.function.file, event.function.line) in places or is_torch(event.function.file):
                del self._unused[event.id]

    def served(self, function: Place) -> None:
        """Count as used the wrappers of a function that was compiled ahead of time."""
        self._unused = {id: event for id, event in self._unused.items() if event.function != function}

    def never_compiled(self) -> list[events.Wrapped]:
        return [*self._unused.values(), *self._unexplained.values()] if os.getpid() == self._pid else []

    def _made(self, context: Any, target: object) -> None:
        with self._shielded("a call of torch.compile"):
            if context in self._known or not wrappers.is_asked_for():
                return
            if (event := self._event(context, target, program_stack())) is None:
                return
            self._known[context] = event
            if len(self._unused) < _MOST_UNUSED and hasattr(context, "enter_exit_hooks"):
                self._unused[event.id] = dataclasses.replace(event, was_used=False)
                self._cancels.add(wrappers.at_next_call(context, lambda: self._called(event)))

    def _called(self, event: events.Wrapped) -> None:
        with self._shielded("the first call of a compiled function"):
            self._unused.pop(event.id, None)
            if (modes := wrappers.dispatch_modes()) or event.has_only_torchs_code:
                self._unexplained[event.id] = dataclasses.replace(
                    event, first_call=program_stack(), dispatch_modes=modes
                )

    def _event(self, context: Any, target: object, calls: Stack) -> events.Wrapped | None:
        is_module = issubclass(type(target), torch.nn.Module)
        if (place := wrappers.place_of(target)) is None:
            return None
        return events.Wrapped(
            next(self._ids),
            place,
            calls,
            is_module,
            fullgraph=wrappers.is_fullgraph(context),
            has_only_torchs_code=wrappers.has_only_torchs_code(target),
        )
