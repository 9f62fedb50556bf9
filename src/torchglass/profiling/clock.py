"""Times a span on the host, and on each accelerator that the program's tensors have been seen on.

That CUDA is initialised says nothing, since Dynamo does that on any machine with a GPU.
"""

from __future__ import annotations

import time
from collections.abc import Iterable
from typing import Any, NamedTuple

import torch

from torchglass.tensors import is_capturing

_TENSOR: Any = torch.Tensor.__base__
_ON_THE_HOST = ("cpu", "meta")
_devices: list[torch.device] = []


class Moment(NamedTuple):
    host: float
    events: tuple[Any, ...] = ()
    """One for each device, in the order in which they were first seen."""

    @property
    def has_passed(self) -> bool:
        return all(each.query() for each in self.events)


def devices_of(values: Iterable[object]) -> list[torch.device]:
    """List the accelerators that hold any tensors among the values."""
    with torch._C.DisableTorchFunction():
        found = (_TENSOR.device.__get__(each) for each in values if issubclass(type(each), torch.Tensor))
        return [each for each in dict.fromkeys(found) if each.type not in _ON_THE_HOST]


def note(values: Iterable[object]) -> None:
    """From now on, time the accelerators of these tensors too."""
    if hasattr(torch, "accelerator") and (found := devices_of(values)):
        kind = getattr(torch.accelerator.current_accelerator(), "type", None)
        _devices.extend([each for each in found if each.type == kind and each not in _devices])


def uses_device() -> bool:
    return bool(_devices)


def settled() -> float:
    """Wait for the devices, and return the host's time."""
    for device in _devices if _devices and not is_capturing() else ():
        torch.accelerator.synchronize(device)
    return time.perf_counter()


def now() -> Moment:
    """Mark this moment in the work of each device, without waiting for it."""
    if not _devices or is_capturing():
        return Moment(time.perf_counter())
    events = tuple(torch.Event(each, enable_timing=True) for each in _devices)
    for event, device in zip(events, _devices, strict=False):
        event.record(torch.accelerator.current_stream(device))
    return Moment(time.perf_counter(), events)


def between(start: Moment, end: Moment) -> float:
    """Return the longest of the times. This waits if `end` has not passed."""
    seconds = end.host - start.host
    for first, last in zip(start.events, end.events, strict=False):
        first.synchronize()  # It may be on another stream.
        last.synchronize()
        seconds = max(seconds, float(first.elapsed_time(last)) / 1000)
    return seconds


def peak_bytes() -> int | None:
    """Return the most that tensors have taken on any one device, which is 0 where it keeps no count."""
    counters = ((getattr(torch.get_device_module(each), "max_memory_allocated", None), each) for each in _devices)
    return max((int(count(device)) if count else 0 for count, device in counters), default=None)
