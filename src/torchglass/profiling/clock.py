"""Times a span on the host and, where CUDA is in use, on the device, without waiting for the device."""

from __future__ import annotations

import time
from typing import Any, NamedTuple

import torch


class Moment(NamedTuple):
    host: float
    event: Any = None

    @property
    def has_passed(self) -> bool:
        return self.event is None or bool(self.event.query())


def uses_device() -> bool:
    return bool(torch.cuda.is_initialized())  # type: ignore[no-untyped-call]


def settled() -> float:
    """Wait for the device, and return the host's time."""
    if uses_device():
        torch.cuda.synchronize()
    return time.perf_counter()


def now() -> Moment:
    if not uses_device() or torch.cuda.is_current_stream_capturing():
        return Moment(time.perf_counter())
    event: Any = torch.cuda.Event(enable_timing=True)  # type: ignore[no-untyped-call]
    event.record()
    return Moment(time.perf_counter(), event)


def between(start: Moment, end: Moment) -> float:
    """Return the longer of the two times. This waits if `end` has not passed."""
    if start.event is None or end.event is None:
        return end.host - start.host
    end.event.synchronize()
    return max(end.host - start.host, float(start.event.elapsed_time(end.event)) / 1000)
