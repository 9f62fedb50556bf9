"""Looks inside the saved calls, for all that they call and the time that each of those takes."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable
from types import FrameType
from typing import TYPE_CHECKING, Any

from torchglass.profiling.spans import COMPILED, FUNCTION, MODULE, STATEMENTS, Span
from torchglass.trials import surroundings
from torchglass.tuning import units
from torchglass.tuning.tracing import Arguments, Signature, Tracer
from torchglass.tuning.units import SavedUnit

if TYPE_CHECKING:
    from torchglass.tuning.watching import Watcher


@dataclasses.dataclass(eq=False)
class Callee:
    """Something that runs inside the units, or is one."""

    kind: str
    subject: Any
    name: str
    seconds: float = 0
    calls: float = 0
    """Both are for one step. The seconds have a share of the backward."""
    is_repeated: bool = False
    """Whether one call of a unit calls it more than once."""
    takes_tensors: bool = False
    units: dict[str, SavedUnit] = dataclasses.field(default_factory=dict)
    parents: set[Callee] = dataclasses.field(default_factory=set)
    ancestors: set[Callee] = dataclasses.field(default_factory=set)


class _Explorer(Tracer):
    def called(self, span: Span, frame: FrameType, arguments: Callable[[], Arguments]) -> None:
        if span.part.kind == MODULE:
            span.is_closed = False
        elif span.part.kind == FUNCTION:
            with self.untimed():
                span.signature = Signature(arguments())


def explore(watcher: Watcher, shares: Iterable[tuple[SavedUnit, float, float]]) -> list[Callee]:
    """`shares` has each unit with its calls and its seconds in a step. The callees come in the order of their calls."""
    found: dict[tuple[str, int], Callee] = {}
    for unit, calls, seconds in shares:
        spans = min((_spans_of(watcher, unit) for _ in range(2)), key=lambda each: each[-1].seconds)
        for span in sorted(spans, key=lambda each: each.start):
            part = span.part
            callee = found.setdefault((part.kind, id(part.subject)), Callee(part.kind, part.subject, part.name))
            around = [found[each.part.kind, id(each.part.subject)] for each in span.around()]
            callee.seconds += 0 if callee in around else seconds * span.seconds / spans[-1].seconds
            callee.calls += calls
            callee.is_repeated |= part.calls > 1
            callee.takes_tensors |= isinstance(span.signature, Signature) and span.signature.tensors > 0
            callee.units[unit.name] = unit
            callee.parents.update(around[:1])
            callee.ancestors.update(each for each in around if each is not callee)
    return list(found.values())


def _spans_of(watcher: Watcher, unit: SavedUnit) -> list[Span]:
    """Trace one eager call. The unit's own span is the last."""
    explorer, part, call = _Explorer(watcher.loops), unit.part, units.restore(unit.timed[len(unit.timed) // 2])
    with surroundings.silenced(), call.modes.entered():
        watcher.tracer = explorer
        explorer.start()
        try:
            if part.kind in (STATEMENTS, COMPILED):  # These have no frame by which the tracer would know them.
                explorer.begin(part.kind, part.subject, lambda: part.name)
            call.target(*call.args, **call.kwargs)
            explorer.end(None)
        finally:
            explorer.stop()
            watcher.tracer = None
    return list(explorer.spans)
