"""Puts a device's time on the user's lines. A launch returns at once, so the host's clock cannot do that."""

from __future__ import annotations

import bisect
import contextlib
from collections.abc import Iterator
from typing import Any

import torch

from torchglass.profiling.graph_lines import Share
from torchglass.profiling.tracer import LineTracer

_MARK = "torchglass line "


class DeviceLineTracer(LineTracer):
    """Marks each change of line in `torch.profiler`'s record. A kernel counts for the mark before its launch."""

    def _switch(self, share: Share) -> None:
        super()._switch(share)
        with torch._C._profiler._RecordFunctionFast(f"{_MARK}{len(self._marks) - 1}"):
            pass

    @contextlib.contextmanager
    def following(self) -> Iterator[None]:
        activities = torch.profiler.supported_activities()  # type: ignore[no-untyped-call]
        # A backward would otherwise run on a thread of the device's, which is not traced.
        with (
            torch.profiler.profile(activities=activities, acc_events=True) as profiler,
            torch.autograd.set_multithreading_enabled(False),
        ):
            yield
        on_the_host = [each for each in profiler.events() if each.device_type == torch._C._autograd.DeviceType.CPU]
        marks = sorted((each.time_range.start, _number(each)) for each in on_the_host if each.name.startswith(_MARK))
        self.seconds.clear()
        for launch in on_the_host:
            index = bisect.bisect_right(marks, launch.time_range.start, key=lambda mark: mark[0]) - 1
            if index >= 0 and (share := self._marks[marks[index][1]][1]) and launch.self_device_time_total:
                self.seconds[share] += launch.self_device_time_total / 1e6


def _number(mark: Any) -> int:
    return int(mark.name.removeprefix(_MARK))
