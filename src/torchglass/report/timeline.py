"""A process's compile phases, as events of the Chrome trace format, which Perfetto opens."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from torchglass.diagnosis import scene, timing
from torchglass.dump import events
from torchglass.dump.history import Compile, History
from torchglass.report.variants import id_of

_MICROSECONDS = 1e6


def trace_events(history: History) -> list[dict[str, Any]]:
    """Spans before those inside them. The page adds the process's number, and counts time from the first."""
    has_spans = any(compile.of(events.Phase) for compile in history.all_compiles)
    found = [
        {
            "name": span.name,
            "cat": timing.phase_of(span.name) or "",
            "ts": round(span.time * _MICROSECONDS),
            "dur": round(span.seconds * _MICROSECONDS),
            "args": {**span.details, "variant": id_of(compile)},
        }
        for compile in history.all_compiles
        for span in (compile.of(events.Phase) if has_spans else _whole(compile))
        if math.isfinite((span.time + span.seconds) * _MICROSECONDS)
    ]
    return sorted(found, key=lambda event: (event["ts"], -event["dur"]))


def _whole(compile: Compile) -> Iterator[events.Phase]:
    """An older release reports only how long a compile took."""
    if compile.started and (seconds := scene.seconds([compile])):
        yield events.Phase(compile.started.compile, "compile", compile.started.time, seconds)
