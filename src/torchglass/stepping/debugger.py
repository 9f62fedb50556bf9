"""pdb for a program whose lines run as generated code. It imports no PyTorch, since the program may not have yet."""

from __future__ import annotations

import bdb
import contextlib
import linecache
import os
import pdb
import re
import traceback
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import FrameType, SimpleNamespace
from typing import TYPE_CHECKING, Any, cast

from torchglass.dump.events import Place
from torchglass.dump.names import can_run
from torchglass.formats.sources import plain_path
from torchglass.stepping.owners import canonical, is_machinery
from torchglass.stepping.revisions import overlaid

if TYPE_CHECKING:
    from torchglass.stepping.source_map import DebuggerSourceMap

_IN_MODULE = re.compile(r"([^,]+?) +in +([\w.\[\]]+) *((?:,.*)?)")


class Debugger(pdb.Pdb):
    canonic = staticmethod(canonical)

    def __init__(self, dump: Path, commands: Sequence[str]) -> None:
        super().__init__()
        self.source_map: DebuggerSourceMap | None = None
        """None until the program imports Dynamo."""
        self.is_prompting = False
        self.cut_short = False
        """Whether the program was quit, or raised."""
        self._dump = dump
        self._to_type = list(commands)
        self._asked_by: object = None
        self._inside_machinery = False
        self._modules: dict[int, str] = {}
        """For the number of a breakpoint, the module that it is limited to."""

    def trace_dispatch(self, frame: FrameType, event: str, arg: Any) -> Any:
        # The compiler makes millions of calls, and bdb's own way to dismiss one takes several more.
        if event == "call" and self.stopframe is not None and self.stopframe is not frame:
            file = frame.f_code.co_filename
            if self.canonic(file) not in self.breaks and not (self.source_map and file in self.source_map.files):
                return None
        return super().trace_dispatch(frame, event, arg)

    # Breakpoints on the user's lines.

    def break_anywhere(self, frame: FrameType) -> bool:
        return super().break_anywhere(frame) or (self.source_map is not None and self.source_map.knows(frame))

    def break_here(self, frame: FrameType) -> bool:
        if super().break_here(frame):
            return True
        arrival = self.source_map and self.source_map.arrival(frame)
        if not arrival:
            return False
        lines = {(self.canonic(file), line) for file, line in arrival.lines}
        functions = {(self.canonic(file), name) for file, name in arrival.functions}
        reached = {
            (point.file, point.line): point
            for point in _breakpoints()
            if ((point.file, point.funcname) in functions if point.funcname else (point.file, point.line) in lines)
        }
        # Each is tried, so that each counts its hit. bdb deals with conditions and the rest, given a frame to suit.
        return any([self._hits(point, frame) for point in reached.values()])  # noqa: C419

    def _hits(self, reached: bdb.Breakpoint, frame: FrameType) -> bool:
        def is_there(place: Place) -> bool:
            is_named = place.function == reached.funcname if reached.funcname else place.line == reached.line
            return is_named and self.canonic(place.file) == reached.file

        stop = self.source_map and self.source_map.stop(frame)
        names, modules = (
            stop and stop.names(is_there),
            [scope.module for _, scope in stop.views(is_there)] if stop else [],
        )
        with contextlib.ExitStack() as undo:
            for point in bdb.Breakpoint.bplist[reached.file, reached.line]:
                if (wanted := self._modules.get(point.number)) and not any(
                    _is_within(each, wanted) for each in modules
                ):
                    undo.enter_context(overlaid(vars(point), {"enabled": False}))
                elif point.cond and names:
                    undo.enter_context(overlaid(vars(point), {"cond": names.rewritten(point.cond)}))
                    undo.enter_context(overlaid(frame.f_globals, {names.HANDLE: names}))
            return bdb.Bdb.break_here(self, _as_if_at(reached, frame))

    def do_break(self, arg: str, temporary: Any = False) -> bool | None:
        """b(reak) [ ([filename:]lineno | function) [in MODULE] [, condition] ]
        Set a breakpoint, or list them all. With `in blocks[2]`, compiled code stops only within that submodule.
        """
        found, number = _IN_MODULE.fullmatch(arg), bdb.Breakpoint.next
        super().do_break(found[1] + found[3] if found else arg, temporary)
        if found and bdb.Breakpoint.next > number:
            self._modules[number] = plain_path(found[2]).removeprefix("self.")
        return None

    do_b = do_break

    # The program's own names.

    def _getval(self, arg: str) -> Any:
        with self._in_users_names(arg) as text:
            return super()._getval(text)

    def _getval_except(self, arg: str, frame: FrameType | None = None) -> Any:
        with self._in_users_names(arg) as text:
            return super()._getval_except(text, frame)

    def default(self, line: str) -> None:
        with self._in_users_names(line.removeprefix("!")) as text:
            super().default(text)

    @contextlib.contextmanager
    def _in_users_names(self, command: str) -> Iterator[str]:
        frame, known = self.curframe, self.source_map
        stop = known.stop(frame) if frame and known else None
        if not (frame and known and stop and (names := stop.names(known.has_arrived(frame, self._has_breakpoint)))):
            yield command
            return
        with overlaid(frame.f_globals, {names.HANDLE: names}):
            yield names.rewritten(command)

    def format_stack_entry(self, frame_lineno: tuple[FrameType, int], lprefix: str = ": ") -> str:
        entry = super().format_stack_entry(frame_lineno, lprefix)
        return "\n".join(
            [entry, *(self.source_map.describe(*frame_lineno, self._has_breakpoint) if self.source_map else ())]
        )

    def _has_breakpoint(self, place: Place) -> bool:
        return self.get_break(place.file, place.line)

    def missed(self) -> Iterator[str]:
        """Why each breakpoint that generated code should have reached was never hit."""
        for point in _breakpoints():
            if self.source_map and point.enabled and not point.hits and (why := self.source_map.why_missed(point)):
                yield f"breakpoint {point.number} at {os.path.basename(point.file)}:{point.line} was never hit: {why}"
            elif point.enabled and not point.hits and point.number in self._modules:
                yield f"breakpoint {point.number} was never hit in {self._modules[point.number]}."

    # Breakpoints in the dump's files, which are written only as the program compiles.

    def lookupmodule(self, filename: str) -> str | None:
        if can_run(os.path.basename(filename)):
            return os.path.abspath(filename if os.path.dirname(filename) else self._dump_file(filename))
        return super().lookupmodule(filename) or (os.path.abspath(filename) if os.path.isfile(filename) else None)

    def _dump_file(self, name: str) -> Path:
        return (self.source_map and self.source_map.path_of(name)) or self._dump / name

    def checkline(self, filename: str, lineno: int, *args: Any) -> int:
        return lineno if _is_to_come(filename) and lineno > 0 else super().checkline(filename, lineno, *args)

    def set_break(self, filename: str, lineno: int, *args: Any, **kwargs: Any) -> str | None:
        if not _is_to_come(filename):
            return super().set_break(filename, lineno, *args, **kwargs)
        linecache.cache[self.canonic(filename)] = 0, None, ["pass\n"] * lineno, filename  # bdb wants to see the line.
        try:
            return super().set_break(filename, lineno, *args, **kwargs)
        finally:
            del linecache.cache[self.canonic(filename)]

    # Stepping.

    def stop_here(self, frame: FrameType) -> bool:
        if not super().stop_here(frame):
            return False
        return self._inside_machinery or frame in (self.stopframe, self._asked_by) or not self._is_machinery(frame)

    def _is_machinery(self, frame: FrameType) -> bool:
        return (self.source_map is not None and self.source_map.is_compiling()) or is_machinery(frame)

    def stop_in(self, frame: FrameType) -> None:
        """Stop in a frame as `breakpoint()` does. It does nothing from inside a command."""
        if not self.is_prompting:
            self._asked_by, self._inside_machinery = frame, False
            self.set_trace(frame)

    def interaction(self, frame: FrameType | None, *args: Any) -> None:
        self._inside_machinery = frame is not None and frame is not self._asked_by and self._is_machinery(frame)
        self._asked_by = None
        for caller, _ in traceback.walk_stack(frame) if frame else ():
            caller.f_trace = caller.f_trace or self.trace_dispatch  # So that a step out of a graph stops in them.
        self.is_prompting = True
        try:
            super().interaction(frame, *args)
        finally:
            self.is_prompting = False
        if self.quitting and frame is not None:
            self.cut_short = True
            raise SystemExit(0)  # Unlike BdbQuit, this passes an `except Exception` and leaves no traceback.

    # Commands.

    def preloop(self) -> None:
        super().preloop()
        self._type_next()

    def postcmd(self, stop: bool, line: str) -> bool:
        if not stop:
            self._type_next()
        return stop

    def _type_next(self) -> None:
        """One at a time, since pdb uses the queue too, and from Python 3.13 shows a stop only once that is empty."""
        if self._to_type and not self.cmdqueue:
            self.cmdqueue.append(self._to_type.pop(0))

    def user_call(self, frame: FrameType, argument_list: None) -> None:
        if self.source_map:
            self.source_map.note_call(frame)
        super().user_call(frame, argument_list)

    def set_continue(self) -> None:
        if self.source_map and not self.breaks:  # pdb stops watching, so later calls will go unnoticed.
            self.source_map.forget_calls()
        super().set_continue()

    def do_guards(self, arg: str) -> None:
        """guards
        Show which compiled variant is running, and for each other variant the guard that rejected this call.
        Outside compiled code, show that for the latest call of each compiled frame.
        """
        lines = self.source_map.guards(self.curframe) if self.source_map else []
        self.message("\n".join(lines) or "No compiled code has been seen to run yet.")

    def do_run(self, arg: str) -> bool | None:
        """run
        Not available: compiled code cannot be started afresh within one process.
        """
        self.error("torchglass debug cannot restart a program. Quit, and run the command again.")
        return None

    do_restart = do_run


def _breakpoints() -> list[bdb.Breakpoint]:
    return list(filter(None, bdb.Breakpoint.bpbynumber))


def _is_within(module: str, wanted: str) -> bool:
    return re.match(rf"{re.escape(wanted)}($|[.\[])", module) is not None


def _is_to_come(filename: str) -> bool:
    return can_run(os.path.basename(filename)) and not os.path.exists(filename)


def _as_if_at(point: bdb.Breakpoint, frame: FrameType) -> FrameType:
    code = SimpleNamespace(co_filename=point.file, co_name=point.funcname, co_firstlineno=point.line)
    line = point.func_first_executable_line or point.line
    return cast(
        FrameType, SimpleNamespace(f_code=code, f_lineno=line, f_globals=frame.f_globals, f_locals=frame.f_locals)
    )
