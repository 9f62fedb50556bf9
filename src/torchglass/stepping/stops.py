"""Works out where in the program a frame of generated code stands: which call, which module and which round."""

from __future__ import annotations

import functools
import traceback
from collections.abc import Callable, Sequence
from types import FrameType

from torchglass.dump.events import Place
from torchglass.dynamo import stack
from torchglass.formats.fx_inputs import short_name
from torchglass.stepping.graphs import SwappedGraph
from torchglass.stepping.places import Visits
from torchglass.stepping.swapped_file import SwappedFile
from torchglass.stepping.traced_scopes import Computed, Moment, Scope, Trace
from torchglass.stepping.user_names import UserNames
from torchglass.stepping.variants import Variant


class Stop:
    def __init__(self, frame: FrameType, variant: Variant, swapped: SwappedFile, trace: Trace) -> None:
        self._frame, self._variant, self._swapped, self._trace = frame, variant, swapped, trace
        self._is_captured = isinstance(swapped, SwappedGraph) and swapped.is_captured
        self._moments = moments_at(frame.f_lineno, variant, swapped, trace)

    def views(self, is_wanted: Callable[[Place], bool]) -> list[tuple[Moment, Scope]]:
        """Pair each moment with its innermost call that is wanted or, failing that, that is not PyTorch's."""
        for test in (is_wanted, lambda place: not stack.in_torch(place.file), lambda place: True):
            chosen = [(each, next((s for s in reversed(each.scopes) if test(s.place)), None)) for each in self._moments]
            if found := [(moment, scope) for moment, scope in chosen if scope]:
                return [(moment, scope) for moment, scope in found if scope.place == found[0][1].place]
        return []

    def whereabouts(self, is_wanted: Callable[[Place], bool]) -> str:
        """Return such as "in blocks[2].attn, round 3", or nothing if there is only one or it cannot be told."""
        scopes = [scope for _, scope in self.views(is_wanted)]
        modules = list(dict.fromkeys(scope.module for scope in scopes))
        words = [f"in {' or '.join(modules)}"] if modules and all(modules) and len(modules) < 4 else []
        if len({scope.visit for scope in scopes}) == 1:
            own, everywhere = scopes[0], (each for moment in self._trace.moments.values() for each in moment.scopes)
            visits = list(dict.fromkeys(s.visit for s in everywhere if (s.place, s.module) == (own.place, own.module)))
            words += (
                [f"round {visits.index(own.visit) + 1} of {len(visits)}"] if visits[1:] and own.visit in visits else []
            )
        return ", ".join(words)

    def names(self, is_wanted: Callable[[Place], bool]) -> UserNames | None:
        if not (views := self.views(is_wanted)):
            return None
        callers = [each for each, _ in traceback.walk_stack(self._frame)]
        root = next((each for each in callers if each.f_code is self._variant.code), None)
        is_after = self._swapped is self._variant.frame
        sources = {"L": dict(root.f_locals), "G": root.f_globals} if root else None
        written = () if self._is_captured or is_after else self._trace.written
        return UserNames(views, functools.partial(self._value_of, callers), sources, written, is_after)

    def _value_of(self, callers: Sequence[FrameType], computed: Computed) -> object:
        if computed.key is None:
            raise LookupError("no operation of the graph needs it")
        if self._swapped is self._variant.frame:
            if (value := self._trace.outputs.get(computed.key, lambda: None)()) is None:
                raise LookupError("the graph has ended, and did not return it")
            return value
        if not (isinstance(self._swapped, SwappedGraph) and self._is_captured):
            raise LookupError("this stage has its own variables. With --stage captured it has yours")
        path, name = computed.key
        for frame in callers:
            if (
                frame.f_code.co_filename == self._frame.f_code.co_filename
                and self._swapped.part_at(frame.f_lineno) == path
            ):
                value = frame.f_locals.get(short_name(name), frame.f_locals.get(name))
                if value is not None:
                    return value
        raise LookupError("the graph has freed it")


def visits_at(variant: Variant, swapped: SwappedFile, row: int) -> Visits:
    moments = (
        moments_at(row, variant, swapped, variant.trace)
        if variant.trace and isinstance(swapped, SwappedGraph) and row in swapped.nodes
        else []
    )
    return {(each.place.file, each.place.line): each.visit for moment in moments for each in moment.scopes}


def moments_at(row: int, variant: Variant, swapped: SwappedFile, trace: Trace) -> list[Moment]:
    """List the moments of the program that a generated line stands for."""
    stacks = swapped.origins.get(row, ())
    if swapped is variant.frame:
        is_there = trace.last and any(each[-1].line == trace.last.scopes[0].place.line for each in stacks)
        return [Moment(trace.last.scopes[:1], trace.last.pending)] if trace.last and is_there else []
    if isinstance(swapped, SwappedGraph) and (nodes := swapped.nodes.get(row)):
        return [trace.moments[key] for key in nodes if key in trace.moments]
    lines = {(each[-1].file, each[-1].line) for each in stacks if each}
    return [each for each in trace.moments.values() if any((s.place.file, s.place.line) in lines for s in each.scopes)]
