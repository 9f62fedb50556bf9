"""Listens to PyTorch's structured trace, which is what `TORCH_TRACE` would write.

A handler on the trace logger would make PyTorch build every payload, and some of those call the program's code. It
would also be subject to the program's logging configuration. So this observes the calls of `trace_structured`, and a
payload is built only if a listener asks for it.
"""

from __future__ import annotations

import contextlib
import functools
import gc
import json
import logging
import sys
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import FunctionType, SimpleNamespace
from typing import Any

from torchglass.dynamo import features, patches, printing, stack
from torchglass.dynamo.private import find
from torchglass.formats.record_names import NAMED_KINDS

_FRAMES_ADDED = 1 + patches.FRAMES_AROUND
"""Between the logger and PyTorch's line: one by `patches.observed`, and those of `patches.around`."""

_NO_TRACEBACK = SimpleNamespace(extract=lambda **_: SimpleNamespace(summary=list))

_listeners: list[Callable[[TraceRecord], None]] = []
_muted_threads: list[int] = []
_patches = contextlib.ExitStack()


@dataclass(frozen=True)
class TraceRecord:
    """One call of `trace_structured`. It is valid only during that call, and reading it may raise."""

    _kind: str
    _build_body: Callable[[], Any]
    _build_payload: Callable[[], object]

    @functools.cached_property
    def name(self) -> str:
        return str(self.body()["name"]) if self._kind in NAMED_KINDS else self._kind

    def body(self) -> Any:
        return self._body

    @functools.cached_property
    def _body(self) -> Any:
        return _without_pytorchs_stack(self._build_body)()

    def payload(self) -> str:
        subjects = gc.get_referents(*getattr(self._build_payload, "__closure__", None) or ())
        if self._kind == "dynamo_cpp_guards_str" and (tree := printing.guard_tree(subjects)) is not None:
            return tree
        with printing.without_user_code(subjects):
            payload = _with_exception_hidden(self._build_payload)
        if payload is None or isinstance(payload, str):
            return payload or ""
        return json.dumps(payload, default=lambda value: list(value) if type(value) is set else type(value).__name__)


@contextlib.contextmanager
def listening(listener: Callable[[TraceRecord], None]) -> Iterator[None]:
    """Call `listener` with each record, on the thread that logs it and with Dynamo off."""
    if not _listeners:
        _patches.enter_context(patches.observed(find(*features.TRACE_FUNCTION), _announce))
        _patches.enter_context(patches.observed(find("_logging._internal:dtrace_structured"), _announce_export))
        _patches.enter_context(patches.around(logging.getLogger("torch.__trace"), "debug", _log_from_the_same_line))
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)
        if not _listeners:
            _patches.close()


def listening_for(name: str, listener: Callable[[str], None]) -> contextlib.AbstractContextManager[None]:
    """Call `listener` with the payload of each record of this name."""
    return listening(lambda record: listener(record.payload()) if record.name == name else None)


@contextlib.contextmanager
def muted() -> Iterator[None]:
    """Keep this thread's records from the listeners, while torchglass uses the compiler for its own ends."""
    _muted_threads.append(thread := threading.get_ident())
    try:
        yield
    finally:
        _muted_threads.remove(thread)


def traced_file(number: int) -> str:
    """Look up the file behind a number in a record's stack."""
    table = find("_logging.structured:INTERN_TABLE") or {}
    return next((file for file, index in tuple(table.items()) if index == number), "<unknown>")


def _announce(
    name: str, metadata_fn: Callable[[], Any] = dict, *_: Any, payload_fn: Callable[[], object] = str, **__: Any
) -> None:
    if threading.get_ident() not in _muted_threads and not any(map(_is_foreign, (metadata_fn, payload_fn))):
        record = TraceRecord(name, metadata_fn, payload_fn)
        for listener in tuple(_listeners):
            listener(record)


def _announce_export(name: str, *args: Any, **kwargs: Any) -> None:
    """Report the exported graph, which PyTorch passes on to its trace only under `draft_export`."""
    if name == "exported_program" and not find("_logging._internal:GET_DTRACE_STRUCTURED"):
        _announce(name, *args, **kwargs)


def _is_foreign(function: object) -> bool:
    return type(function) is FunctionType and not stack.in_torch(function.__code__.co_filename)


def _without_pytorchs_stack(build: Callable[[], Any]) -> Callable[[], Any]:
    """Return a copy of `build` that leaves PyTorch's own stack empty. Nothing reads it, and it is most of the cost."""
    if type(build) is not FunctionType or "CapturedTraceback" not in build.__code__.co_names:
        return build
    scope = {**build.__globals__, "CapturedTraceback": _NO_TRACEBACK}
    return FunctionType(build.__code__, scope, None, build.__defaults__, build.__closure__)


def _with_exception_hidden(build: Callable[[], object]) -> object:
    """Build a payload without the exception that is being handled, whose `__str__` may be the program's."""
    if sys.exc_info()[1] is None:
        return build()
    try:
        raise LookupError from None
    except LookupError:
        return build()


def _log_from_the_same_line(log: Callable[..., None], *args: Any, stacklevel: int = 1, **kwargs: Any) -> None:
    """Make the user's own `TORCH_TRACE` go on naming the line of PyTorch's that logged each record."""
    log(*args, stacklevel=stacklevel + _FRAMES_ADDED, **kwargs)


patches.skip_code(_log_from_the_same_line.__code__)
