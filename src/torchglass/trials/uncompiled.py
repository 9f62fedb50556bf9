"""Divides the time that a contained run spends outside its compiled functions."""

from __future__ import annotations

import contextlib
import sys
import threading
from collections.abc import Iterator

from torchglass.dump.measurements import Uncompiled
from torchglass.profiling import spans


class OutsideCalls:
    def __init__(self, has_compiled_backward: bool) -> None:
        self._tracer, self._has_compiled_backward = spans.SpanTracer(), has_compiled_backward
        self._began: float | None = None
        self._latest = 0.0

    @contextlib.contextmanager
    def in_a_call(self, number: int) -> Iterator[None]:
        """Leave a compiled call out. Tracing begins after a second call, when the first step has warmed all up."""
        if threading.current_thread() is not threading.main_thread():
            yield
            return
        self._latest = self._tracer.now()
        with self._tracer.untraced(), self._tracer.untimed():
            yield
        if self._began is None and number > 1 and sys.gettrace() is None:
            self._began = self._latest = self._tracer.now()
            self._tracer.stop_in_forks_and_at_exit()
            self._tracer.start()

    def so_far(self) -> list[Uncompiled]:
        if self._began is None or not (ended := list(self._tracer.spans)):
            return []
        seconds = self._latest - (ended[0].start if len(ended) == self._tracer.spans.maxlen else self._began)
        if self._has_compiled_backward:  # One pass runs both kinds of backward, and the calls have most of it.
            seconds -= sum(each.seconds for each in ended if each.part.kind == spans.BACKWARD)
            ended = [each for each in ended if each.part.kind != spans.BACKWARD]
        return [Uncompiled(spans.split((each for each in ended if not _is_compiled_module(each.part)), seconds))]


def _is_compiled_module(part: spans.Part) -> bool:
    """All that is left of such a module's time is the way into its compiled call."""
    attributes = vars(part.subject) if part.kind == spans.MODULE else {}
    return bool(attributes.get("_compiled_call_impl")) or "_orig_mod" in attributes.get("_modules", ())
