"""Hears one kind of record of PyTorch's structured trace."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Callable, Iterator

_TRACE = logging.getLogger("torch.__trace")


@contextlib.contextmanager
def listening(name: str, listener: Callable[[str], None]) -> Iterator[None]:
    """`listener` gets the payload of each record of this name."""
    handler = _Handler(name, listener)
    was_disabled, _TRACE.disabled = _TRACE.disabled, False  # `logging.config` disables the loggers that it finds.
    # First in line: PyTorch's own handler removes itself in mid-iteration, which skips the one after it.
    _TRACE.handlers = [handler, *_TRACE.handlers]
    try:
        yield
    finally:
        _TRACE.removeHandler(handler)
        _TRACE.disabled = was_disabled


class _Handler(logging.Handler):
    def __init__(self, name: str, listener: Callable[[str], None]) -> None:
        super().__init__()
        self._wanted, self._listener = name, listener

    def emit(self, record: logging.LogRecord) -> None:
        metadata = vars(record)["metadata"]
        if self._wanted in metadata or metadata.get("artifact", {}).get("name") == self._wanted:
            self._listener(vars(record).get("payload") or "")
