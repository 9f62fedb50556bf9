"""Tells the debugger what the frames of generated code have to do with the user's program."""

from __future__ import annotations

import bdb
import functools
import os
import traceback
from collections.abc import Callable
from pathlib import Path
from types import FrameType

from torchglass.dump.events import Place
from torchglass.dump.names import can_run
from torchglass.dump.source_files import source_line
from torchglass.dynamo import stack
from torchglass.recording.identity import ByCode
from torchglass.stepping import dispatch, entry_hooks, places, stops
from torchglass.stepping.owners import canonical
from torchglass.stepping.swap import Swap
from torchglass.stepping.variants import Variant


class DebuggerSourceMap:
    is_compiling = staticmethod(entry_hooks.is_compiling)

    def __init__(self, swap: Swap) -> None:
        self.files = swap.by_file.keys()
        self._swap = swap
        self._arrivals: ByCode[dict[int, places.Arrival]] = ByCode()
        self._calls: dict[Variant, list[str]] = {}
        """The explanation of each variant's latest call, the latest of all last."""

    def knows(self, frame: FrameType) -> bool:
        return frame.f_code.co_filename in self.files

    def path_of(self, name: str) -> Path | None:
        return next((swapped.path for swapped in reversed(self._swap.swapped_files) if swapped.path.name == name), None)

    def arrival(self, frame: FrameType) -> places.Arrival | None:
        if not self.knows(frame):
            return None
        code = frame.f_code
        if (arrivals := self._arrivals.get(code)) is None:
            variant, swapped = self._swap.by_file[code.co_filename]
            origins = swapped.origins
            rows = {row for _, _, row in code.co_lines() if row is not None and row in origins}
            visits = functools.partial(stops.visits_at, variant, swapped)
            arrivals = places.arrivals({row: origins[row] for row in rows}, visits)
            places.add_wrapped_lines(arrivals, code.co_filename, swapped.first_lines)
            self._arrivals.setdefault(code, arrivals)
        return arrivals.get(frame.f_lineno)

    def stop(self, frame: FrameType) -> stops.Stop | None:
        variant, swapped = self._swap.by_file.get(frame.f_code.co_filename, (None, None))
        return stops.Stop(frame, variant, swapped, variant.trace) if variant and swapped and variant.trace else None

    def has_arrived(self, frame: FrameType, has_breakpoint: Callable[[Place], bool]) -> Callable[[Place], bool]:
        """Return the test of whether a line of the user's is one for whose breakpoint the frame stops."""
        lines = arrival.lines if (arrival := self.arrival(frame)) else frozenset()
        return lambda place: (place.file, place.line) in lines and has_breakpoint(place)

    def describe(self, frame: FrameType, row: int, has_breakpoint: Callable[[Place], bool]) -> list[str]:
        """Which of the user's lines a frame is computing, to go under pdb's own two lines."""
        if not self.knows(frame):
            return []
        variant, swapped = self._swap.by_file[frame.f_code.co_filename]
        assert variant.file is not None
        lines = places.quoted(swapped.origins.get(row, ()), (stack.TORCH,), has_breakpoint) or [
            variant.file.about.title
        ]
        lead = f"   {swapped.role} of "
        where = stop.whereabouts(self.has_arrived(frame, has_breakpoint)) if (stop := self.stop(frame)) else ""
        return [lead + lines[0], *(" " * len(lead) + line for line in lines[1:]), *([f"   {where}"] if where else [])]

    def note_call(self, frame: FrameType) -> None:
        if variant := self._variant_running(frame):
            self._calls.pop(variant, None)
            self._calls[variant] = self._explain(variant, frame)

    def guards(self, frame: FrameType | None) -> list[str]:
        frames = [each for each, _ in traceback.walk_stack(frame) if self.knows(each)] if frame else []
        if not frames:
            latest = {id(variant.override): lines for variant, lines in self._calls.items()}
            return [line for lines in latest.values() for line in lines]
        variant, _ = self._swap.by_file[frames[0].f_code.co_filename]
        if variant in self._calls:
            return self._calls[variant]
        unwatched = "The call began while no breakpoint was set, so pdb was not watching it."
        own = next((each for each in frames if self._variant_running(each) is variant), None)
        return [f"{unwatched} With the values as they are now:", *self._explain(variant, own)] if own else [unwatched]

    def forget_calls(self) -> None:
        self._calls.clear()

    def _variant_running(self, frame: FrameType) -> Variant | None:
        variant, _ = self._swap.by_file.get(frame.f_code.co_filename, (None, None))
        return variant if variant and frame.f_code is variant.code else None

    def _explain(self, variant: Variant, frame: FrameType) -> list[str]:
        try:
            return dispatch.explain(variant, self._swap.variants, frame.f_locals)
        except Exception as error:  # Inside a trace function, it would end both the debugging and the program.
            return [f"The guards could not be checked: {type(error).__name__}: {error}"]

    def why_missed(self, point: bdb.Breakpoint) -> str | None:
        """Say why a breakpoint was never hit, or return None if generated code has nothing to do with it."""
        if can_run(os.path.basename(point.file)):
            if not os.path.exists(point.file):
                return "the dump has no such file."
            if point.file not in map(canonical, self.files):
                return "that file does not run. Its first lines say which does."
            return "that line has no code." if source_line(point.file, point.line)[:1] in "#" else None
        stacks = (each for swapped in self._swap.swapped_files for row in swapped.origins.values() for each in row)
        lines = {place.line for each in stacks for place in each if place.line and canonical(place.file) == point.file}
        if point.funcname or not lines or point.line in lines:
            return None
        before, after = [line for line in lines if line < point.line], [line for line in lines if line > point.line]
        nearest = " and ".join(map(str, [*sorted(before)[-1:], *sorted(after)[:1]]))
        return (
            "no generated code computes that line. Either it was not reached, or Dynamo did its work while compiling. "
            f"Nearest with code: line {nearest}."
        )
