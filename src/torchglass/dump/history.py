"""Folds a process's events into functions and their compiles, which is the shape that views need."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import TypeVar

from torchglass.dump import events
from torchglass.dump.codec import LONGEST_TIME
from torchglass.dump.events import Event
from torchglass.dump.measurements import Tuned
from torchglass.dump.trace import seconds_in
from torchglass.formats.breaks import headline, is_only_a_notice
from torchglass.formats.compile_ids import CompileId, parse_compile_id
from torchglass.formats.stacks import give_title

EXPORT = "export"
"""The backend's name for a frame that `torch.export` traced."""

_E = TypeVar("_E", bound=Event)


@dataclass
class Compile:
    """One frame that Dynamo took up, and all that came of it."""

    started: events.CompileStarted | None = None
    """None for the work that belongs to no recorded frame."""
    recompiled: events.Recompiled | None = None
    breaks: list[events.GraphBreak] = field(default_factory=list)
    artifacts: list[events.Artifact] = field(default_factory=list)
    extras: list[events.Extra] = field(default_factory=list)
    runnable: list[str] = field(default_factory=list)
    lookups: list[events.CacheLookup] = field(default_factory=list)
    transformed: events.Transformed | None = None
    guarded: bool = False
    finished: events.CompileFinished | None = None
    backward_finished: events.CompileFinished | None = None
    first_runs: list[events.FirstRuns] = field(default_factory=list)
    missing: list[events.Missing] = field(default_factory=list)
    record: list[events.CompileEvent] = field(default_factory=list)
    """Every event, if the history is whole."""

    def of(self, kind: type[_E]) -> list[_E]:
        return [event for event in self.record if isinstance(event, kind)]

    @property
    def backend(self) -> str | None:
        return self.started.backend if self.started else None

    @property
    def id(self) -> CompileId:
        return parse_compile_id(self.started.label if self.started else "")

    @property
    def reasons(self) -> tuple[str, ...]:
        """Why each earlier variant could not serve the call, the most recently used first."""
        return self.recompiled.reasons if self.recompiled else ()

    @property
    def callers(self) -> events.Stack:
        return self.started.stack if self.started else ()

    @property
    def seconds(self) -> float | None:
        """How long it took, with its backward, and with autotuning and recording CUDA graphs in its first calls."""
        times = [each.seconds for each in (self.finished, self.backward_finished) if each and each.seconds is not None]
        later = sum(each.autotuning_seconds + each.cudagraph_seconds for each in self.first_runs)
        return sum(times) + later if times else None

    @property
    def backend_seconds(self) -> float:
        return seconds_in(self.finished.metrics if self.finished else {}, "backend", "aot_autograd") or 0

    @property
    def made_code(self) -> bool:
        return bool(self.transformed or self.guarded or self.metric("guard_count"))

    @property
    def is_export(self) -> bool:
        return self.backend == EXPORT or any(each.is_exported for each in self.artifacts)

    @property
    def hit_limit(self) -> bool:
        finished = self.finished
        said = f"{finished.error} {(finished.reason or '')[:200]}" if finished and finished.error else ""
        return bool(re.search(r"recompile.?limit|cache.?(size.?)?limit", said, re.IGNORECASE))

    def metric(self, name: str) -> float:
        value = self.finished.metrics.get(name) if self.finished else None
        return value if isinstance(value, int | float) and abs(value) < LONGEST_TIME else 0

    def whole_stack(self, stack: events.Stack) -> events.Stack:
        """Put in front of a stack those callers that it does not have. Releases differ in that."""
        first = (stack[0].file, stack[0].line) if stack else None
        return (*itertools.takewhile(lambda call: (call.file, call.line) != first, self.callers), *stack)

    def add(self, event: events.CompileEvent) -> None:
        match event:
            case events.Recompiled():
                self.recompiled = event
            case events.GraphBreak():
                self.breaks.append(event)
            case events.Artifact():
                self.artifacts.append(event)
            case events.Extra():
                self.extras.append(event)
            case events.Runnable():
                self.runnable += event.files
            case events.CacheLookup():
                self.lookups.append(event)
            case events.Transformed():
                self.transformed = event
            case events.Guards():
                self.guarded = True
            case events.CompileFinished(backward=False):
                self.finished = event
                self._replace_notices(event.reason or "")
            case events.CompileFinished():
                self.backward_finished = event
            case events.FirstRuns():
                self.first_runs.append(event)
            case events.Missing():
                self.missing.append(event)

    def _replace_notices(self, reason: str) -> None:
        """Releases differ in whether a break's reason follows its notice, or comes only as the compile ends."""
        proper = [each for each in self.breaks if not is_only_a_notice(each.reason)]
        if proper:
            self.breaks = proper
        elif self.breaks and reason:
            self.breaks = [replace(self.breaks[0], summary=headline(reason), reason=reason)]


@dataclass
class Function:
    """A function of the user's. Its pieces are the entry, under None, and each resume function, under its id."""

    place: events.Place
    wrapper: events.Place | None
    full_code: str | None = None
    pieces: dict[int | None, list[Compile]] = field(default_factory=dict)


class History:
    """What a process recorded. Events that refer to one that was lost are filed under `other`, or dropped."""

    def __init__(self, record: Iterable[Event] = (), *, whole: bool = False) -> None:
        """Unless it is `whole`, it drops what the index does not need: guards, phases, settings and source."""
        self._whole = whole
        self.sources: dict[str, str] = {}
        self.typed: dict[str, str] = {}
        """The cells whose source is not what the user wrote, as they were written."""
        self.titles: dict[str, str] = {}
        self.checksums: dict[str, str] = {}
        self.start: events.Start | None = None
        self.end: events.End | None = None
        self.functions: dict[int, Function] = {}
        self.resumes: dict[int, events.Resume] = {}
        self.resume_names: dict[int | None, list[str]] = {}
        """The globals by which transformed code calls each resume function: one for each variant that does."""
        self.compiles: dict[int | None, Compile] = {}
        self.other = Compile()
        self.compiled_earlier: tuple[events.Place, ...] = ()
        self.lacking: list[events.Lacking] = []
        self.paused_by: list[str] = []
        self.wrappers: dict[int | None, events.Wrapped] = {}
        self.sent_to_eager: list[events.SentToEager] = []
        self.precompiled: list[events.Precompiled] = []
        self.raised: events.Raised | None = None
        self.tuned: Tuned | None = None
        self._others: list[Event] = []
        self.kept: list[str] = []
        self.edited: dict[str, events.Edited] = {}
        for event in record:
            self.add(event)

    @property
    def transformed(self) -> list[events.Transformed]:
        return [compile.transformed for compile in self.compiles.values() if compile.transformed]

    @property
    def compiled_frames(self) -> int:
        """Count the compiles that left code to run. An export does not, nor one that failed or was refused."""
        return sum(compile.made_code and not compile.is_export for compile in self.compiles.values())

    @property
    def exported_graphs(self) -> int:
        """Count the graphs that `torch.export` traced. A strict one may be there as a frame and as a program too."""
        frames = sum(each.is_export and bool(each.artifacts) for each in self.compiles.values())
        return max(frames, sum(each.is_exported for each in self.other.artifacts))

    @property
    def shown_sources(self) -> dict[str, str]:
        """The program's files as the user knows them."""
        return self.sources | self.typed

    @property
    def all_compiles(self) -> list[Compile]:
        return [*self.compiles.values(), self.other]

    def of(self, kind: type[_E]) -> list[_E]:
        """List the events of a kind that belongs to no compile, such as measurements."""
        return [event for event in self._others if isinstance(event, kind)]

    def function_of(self, compile: Compile) -> Function | None:
        return self.functions[compile.started.function] if compile.started else None

    def name_of(self, compile: Compile) -> str | None:
        function = self.function_of(compile)
        return function.place.function.rpartition("<locals>.")[2] if function else None

    def title(self, piece: int | None) -> str:
        if piece is None or piece not in self.resumes:
            return "Entry"
        resume = self.resumes[piece]
        return f"Resumed at line {resume.line}" + (" of the wrapper" if self.functions[resume.function].wrapper else "")

    def add(self, event: Event) -> None:
        if isinstance(event, events.Transformed):
            for name, resume in event.resumes.items():
                self.resume_names.setdefault(resume, []).append(name)
        match event:
            case events.Start():
                self.start = event
            case events.End():
                self.end = event
            case events.Kept():
                self.kept.append(event.file)
            case events.Edited():
                self.edited[event.file] = event
            case events.CompiledEarlier():
                self.compiled_earlier = event.functions
            case events.Lacking():
                self.lacking.append(event)
            case events.Wrapped():
                self.wrappers[event.id] = event
            case events.SentToEager():
                self.sent_to_eager.append(event)
            case events.Precompiled():
                self.precompiled.append(event)
            case events.Raised():
                self.raised = event
            case events.Paused():
                self.paused_by.append(event.by)
            case events.Function():
                self.functions[event.id] = Function(event.place, event.wrapper)
            case events.Resume() if event.function in self.functions:
                self.resumes[event.id] = event
                self.functions[event.function].pieces[event.id] = []
            case events.FullCode() if event.function in self.functions:
                self.functions[event.function].full_code = event.file
            case events.CompileStarted() if event.function in self.functions:
                compile = self.compiles[event.compile] = Compile(event)
                self.functions[event.function].pieces.setdefault(event.resume, []).append(compile)
            case events.SourceText() if self._whole:
                self.sources[event.file] = event.text
                if event.typed:
                    self.typed[event.file] = event.typed
                if event.title:
                    self.titles[event.file] = event.title
                    give_title(event.file, event.title)
            case events.Written() if self._whole:
                self.checksums[event.file] = event.sha256
            case events.CompileEvent():
                compile = self.compiles.get(event.compile, self.other)
                compile.add(event)
                if self._whole:
                    compile.record.append(event)
            case Tuned():
                self.tuned = event
            case _ if self._whole:
                self._others.append(event)
