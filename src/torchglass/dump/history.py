"""Folds a process's events into functions and their compiles, which is the shape that views need."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from torchglass.dump import events
from torchglass.dump.events import Event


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
    missing: list[events.Missing] = field(default_factory=list)

    @property
    def backend(self) -> str | None:
        return self.started.backend if self.started else None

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
            case events.CompileFinished():
                self.backward_finished = event
            case events.Missing():
                self.missing.append(event)


@dataclass
class Function:
    """A function of the user's. Its pieces are the entry, under None, and each resume function, under its id."""

    place: events.Place
    wrapper: events.Place | None
    full_code: str | None = None
    pieces: dict[int | None, list[Compile]] = field(default_factory=dict)


class History:
    """What a process recorded. Events that refer to one that was lost are filed under `other`, or dropped."""

    def __init__(self, record: Iterable[Event] = ()) -> None:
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
        self.kept: list[str] = []
        self.edited: dict[str, events.Edited] = {}
        for event in record:
            self.add(event)

    @property
    def transformed(self) -> list[events.Transformed]:
        return [compile.transformed for compile in self.compiles.values() if compile.transformed]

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
            case events.CompileEvent():
                self.compiles.get(event.compile, self.other).add(event)
