"""Writes down what the compiler does in one process."""

from __future__ import annotations

import dataclasses
import functools
import threading
import time
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from traceback import FrameSummary
from types import CodeType

from torchglass.decompiler.source import Style
from torchglass.dump import events, outcome, stages, trace
from torchglass.dump.edits import Generated
from torchglass.dump.events import Place
from torchglass.dump.journal import Journal
from torchglass.dump.names import NO_GRAPH, FileNames
from torchglass.dump.text import comment
from torchglass.dump.writer import digest
from torchglass.dynamo import cache, printing, resume_lines
from torchglass.dynamo.frames import CompilingFrame, Transformation
from torchglass.dynamo.functions import UserFunction
from torchglass.dynamo.stack import graph_being_compiled
from torchglass.dynamo.trace import TraceRecord, traced_file
from torchglass.formats.fx import as_python
from torchglass.formats.guard_trees import parse_guards
from torchglass.formats.resumes import original_name
from torchglass.formats.stacks import absolute
from torchglass.recording import bytecode, ending
from torchglass.recording.artifacts import Artifacts
from torchglass.recording.conditions import Conditions
from torchglass.recording.facts import FactRecorder
from torchglass.recording.full_code import FullCodeFile, Piece
from torchglass.recording.identity import ByCode
from torchglass.recording.origins import origins_event, origins_in
from torchglass.recording.program_text import ProgramText
from torchglass.recording.sources import RECORDED, About, Listing, Namer, SourceFile, listing

_Repeated = events.CudagraphWarning | events.NamesTaken
_WithStack = events.Wrapped | events.SentToEager | events.Raised | events.FailedAt | events.Precompiled | _Repeated
_MOST_NOTED = 100


@dataclass
class _Frame:
    """What is remembered between the hooks of one compile."""

    full_code: FullCodeFile
    piece: Piece
    name: str
    """For file names."""
    title: str
    """For comments."""
    variant: int
    code_name: str
    artifacts: Artifacts
    graph: str = NO_GRAPH
    reads: dict[str, Place] = field(default_factory=dict)
    files: set[str] = field(default_factory=set)
    source: SourceFile | None = None


class EventRecorder:
    """Turns what a `Watcher` reports into events and files. Any method may raise: the `Recorder` shields them."""

    def __init__(self, journal: Journal, warn: Callable[[str], None]) -> None:
        self.journal = journal
        self.stale: dict[int, FullCodeFile] = {}
        """The functions whose full_code file is out of date."""
        self._warn = warn
        self._names = FileNames()
        self._strays = Artifacts(journal, self._names, None, None)
        self._last_export: int | None = None
        self._translator = trace.Translator(functools.cache(traced_file))
        self._frames: dict[int | None, _Frame] = {}
        self._fx_code: set[str] = set()
        self._resume_code: dict[int, tuple[FullCodeFile, str, CodeType]] = {}
        self._earlier: set[str] = set()
        self._noted: set[events.Event] = set()
        self._program = ProgramText(journal)
        self.facts = FactRecorder(journal, self._program)
        self._full_codes: ByCode[dict[UserFunction, FullCodeFile]] = ByCode()
        self._resumes: ByCode[dict[int, int]] = ByCode()

    def started(self, compile: int, compiling: CompilingFrame, wrapper: events.Wrapped | None) -> None:
        if wrapper and wrapper.id not in self.journal.history.wrappers:
            self.note(wrapper)
        resume_lines.learn(compiling.code, compiling.root)
        self._program.keep([absolute(compiling.user_function.file)])
        full_code = self._full_code(compiling)
        function = self.journal.history.functions[full_code.id]
        title = f"{function.place.function} ({function.place})"
        if function.wrapper:
            title += f", through its wrapper ({function.wrapper})"
        if compiling.code is compiling.root:
            resume = None
            full_code.pieces.setdefault(None, Piece.of(compiling.code))
        else:
            resume = self._resume(full_code, compiling.code, compiling.code.co_firstlineno)
            title += f", {self.journal.history.title(resume).lower()}"
        artifacts = Artifacts(self.journal, self._names, compile, title)
        self._frames[compile] = _Frame(
            full_code,
            full_code.pieces[resume],
            compiling.name,
            title,
            len(function.pieces.get(resume, ())),
            compiling.code.co_name,
            artifacts,
        )
        self.stale[full_code.id] = full_code
        stack = tuple(map(_place_of_call, compiling.callers))
        self.journal.add(
            events.CompileStarted(
                compile,
                compiling.label,
                full_code.id,
                resume,
                compiling.backend,
                time.time(),
                stack,
                compiling.replaced,
                wrapper.id if wrapper else None,
                compiling.inference_mode,
                threading.current_thread() is not threading.main_thread(),
            )
        )
        self._program.keep_callers(stack)

    def note(self, event: _WithStack) -> None:
        self.journal.add(event)
        self._program.keep_callers(event.stack)

    def note_once(self, event: _Repeated) -> None:
        """Write down something that the program may repeat in every call."""
        if event not in self._noted and len(self._noted) < _MOST_NOTED:
            self._noted.add(event)
            self.note(event)

    def earlier_variants(self, compile: int, compiling: CompilingFrame, recorded: Container[str]) -> None:
        """Write down, once, the guards of this frame's variants that were compiled before recording began."""
        for entry in cache.entries(compiling.code) if self.journal.history.compiled_earlier else ():
            if entry.label not in recorded and entry.label not in self._earlier:
                self._earlier.add(entry.label)
                guards, _ = parse_guards(printing.tree_of(entry.guards) or "", {}, set())
                self.journal.add(events.EarlierGuards(compile, entry.label, guards))

    def _full_code(self, compiling: CompilingFrame) -> FullCodeFile:
        full_codes = self._full_codes.setdefault(compiling.root, {})
        if compiling.user_function not in full_codes:
            number, own = len(self.journal.history.functions), UserFunction.of_code(compiling.root)
            full_codes[compiling.user_function] = FullCodeFile(
                number, self._names.full_code(compiling.user_function.name)
            )
            wrapper = None if own == compiling.user_function else place_of(own)
            self.journal.add(events.Function(number, place_of(compiling.user_function), wrapper))
        return full_codes[compiling.user_function]

    def _resume(self, full_code: FullCodeFile, code: CodeType, line: int) -> int:
        numbers = self._resumes.setdefault(code, {})
        if full_code.id not in numbers:
            number = numbers[full_code.id] = len(self.journal.history.resumes)
            full_code.pieces[number] = Piece.of(code)
            self.journal.add(events.Resume(number, full_code.id, line))
        return numbers[full_code.id]

    def traced(self, compile: int | None, record: TraceRecord) -> list[events.Event]:
        """Write down a record of PyTorch's trace, and return what it was translated to. Others are never built."""
        name, frame = record.name, self._frames.get(compile)
        translated: list[events.Event] = []
        if name in stages.BY_RECORD:
            self._artifact(frame, stages.BY_RECORD[name], record)
        elif name in trace.AOT_SOURCES:
            file = self.journal.write(self._names.aot_source(name), record.payload())
            self.journal.add(events.Extra(compile, file, trace.AOT_SOURCES[name]))
        elif name == trace.KERNEL_STACKS and frame:
            frame.artifacts.add_kernel_stacks(record.payload())
        elif name == trace.GUARDS and frame:
            guards = events.Guards(compile, *parse_guards(record.payload(), frame.reads, frame.files))
            frame.reads, frame.files = {}, set()
            self.journal.add(guards)
            home = self.journal.history.functions[frame.full_code.id].place.file
            frame.piece.add_guards(frame.variant, Conditions.of(guards, home))
        elif trace.is_translated(name):
            for event in self._translator.events(compile, name, record.body(), record.payload()):
                event = _at_true_lines(event, frame.code_name if frame else "")
                if isinstance(event, events.Shape) and frame is None:  # PyTorch's own stack ends in our frames.
                    event = dataclasses.replace(event, stack=ending.program_stack())
                if isinstance(event, events.CompileFinished) and event.error and (calls := ending.being_traced()):
                    self.note(failed := events.FailedAt(compile, calls))
                    translated.append(failed)
                self.journal.add(event)
                translated.append(event)
                if isinstance(event, events.GraphBreak):
                    callers = {call.file for call in self.journal.history.compiles[compile].callers} if frame else ()
                    self._program.keep(place.file for place in event.stack if place.file not in callers)
                if frame and isinstance(event, events.CompileFinished):
                    self.stale[frame.full_code.id] = frame.full_code
                    frame.artifacts.settle()
        return translated

    def _artifact(self, frame: _Frame | None, stage: stages.Stage, record: TraceRecord) -> None:
        text, body = resume_lines.in_text(record.payload()), record.body() if stage is stages.KERNEL else {}
        if is_exported := record.name == stages.EXPORTED_PROGRAM:
            if hash(text) == self._last_export:  # `draft_export` reports its program a second time.
                return
            self._last_export = hash(text)
        if frame and stage is stages.CAPTURED:
            frame.graph = graph_being_compiled() or NO_GRAPH
        artifacts, graph = (frame.artifacts, frame.graph) if frame else (self._strays, NO_GRAPH)
        origin = body.get("file_path") or body.get("filename")
        file = artifacts.add(graph, stage, text, origin, is_exported)
        if stage is stages.CAPTURED:
            self._program.keep_origins(text)
        if stage is not stages.KERNEL and (origins := origins_in(text)):
            event = origins_event(file.event, origins)
            self.journal.add(event)
            self._program.keep(place.file for place in event.places)

    def transformed(self, compile: int, transformation: Transformation, run_source: bool) -> CodeType | None:
        frame, code = self._frames[compile], transformation.code
        files = {code.co_filename}
        for value, calls in transformation.reads():
            files.update(call.filename for call in calls)
            if value not in frame.reads:
                frame.reads[value] = _place_of_call(calls[-1])
        frame.files.update(map(absolute, files))
        self._program.keep(sorted(frame.files))
        resumes = transformation.resume_functions()

        wanted = self._names.transformed_code(frame.name)
        namer = Namer(transformation.globals, code)
        style = Style(
            name=wanted.removesuffix(".py"),
            aliases={name: namer.unused(short) for name, short in transformation.stable_names().items()},
            name_constant=namer.constant,
            parameters={n: r.code.co_varnames[: r.code.co_argcount] for n, r in resumes.items() if r.called_directly},
            standalone=True,
        )
        numbers = {style.aliases.get(n, n): self._resume(frame.full_code, r.code, r.line) for n, r in resumes.items()}
        made = self._listing(code, style, f"What Dynamo made of {frame.title}.", with_outline=True)
        source = made.source
        name = self.journal.write(wanted, made.text, basis=made.text)
        frame.piece.add_code(frame.variant, source.name, name, made.text)
        generated = Generated(self.journal.folder / name, made.text, made.text)
        about = About(frame.title, frame.variant, frame.full_code.file, frame.artifacts.runnable)
        file = frame.source = SourceFile.of(generated, about, made, style.aliases, code)
        replacement = None
        try:
            if run_source and not source.unverified:
                edit = self.journal.history.edited.get(name)
                replacement = _install(file, self.journal.folder / (edit.generated if edit else name), transformation)
        finally:
            RECORDED.setdefault(replacement or code, file)
            lines = {str(row): line for row, line in made.lines.items()}
            graphs = tuple(transformation.graphs())
            self.journal.add(
                events.Transformed(compile, name, source.unverified, replacement is not None, graphs, numbers, lines)
            )
        return replacement

    def instructions(self, compile: int, transformation: Transformation) -> None:
        file = self._frames[compile].source
        codes = transformation.original, transformation.code
        self.journal.add(
            events.Bytecode(compile, *(bytecode.disassembled(c, file.aliases if file else {}) for c in codes))
        )

    def code_object(self, compile: int, transformation: Transformation, kind: str) -> None:
        if (file := self._frames[compile].source) is None:
            return  # That is reported already.
        code = transformation.original if kind == bytecode.ORIGINAL else transformation.code
        if kind == bytecode.RECOMPILED:
            if file.unverified:
                self.journal.add(events.Missing(compile, f"its {kind}", outcome.SOURCE_UNVERIFIED))
                return
            code = file.compile(file.generated.text, file.generated.path, code)
        name = self.journal.write(f"{file.generated.path.name}.{kind}", bytecode.pickled(code))
        self.journal.add(events.Extra(compile, name, bytecode.KINDS[kind]))

    def extra(self, compile: int | None, title: str | None, text: str) -> None:
        frame = self._frames.get(compile)
        if title is not None:
            graph = graph_being_compiled() or (frame.graph if frame else NO_GRAPH)
            wanted, meaning = self._names.titled_graph(graph, title), f"The graph that was logged as {title!r}"
        elif digest(text) not in self._fx_code:
            self._fx_code.add(digest(text))
            wanted, meaning = self._names.fx_code(), "Code that FX generated along the way"
        else:
            return
        about = f"{meaning}, for {frame.title}." if frame else f"{meaning}."
        header = comment(f"{about} This file is for reading, and does not run.")
        name = self.journal.write(wanted, "\n".join([*header, as_python(text).strip("\n"), ""]))
        self.journal.add(events.Extra(compile, name, meaning))

    def running_graphs(self, compile: int, transformation: Transformation) -> None:
        artifacts = self._frames[compile].artifacts
        artifacts.examine(transformation.graphs())
        artifacts.settle()

    def note_resumes(self, compile: int, transformation: Transformation) -> None:
        full_code = self._frames[compile].full_code
        for name, resume in transformation.resume_functions().items():
            number = self._resume(full_code, resume.code, resume.line)
            self._resume_code.setdefault(
                number, (full_code, transformation.stable_names().get(name, name), resume.code)
            )

    def uncompiled_resumes(self) -> Iterator[Callable[[], None]]:
        """Yield what decompiles each resume function that is left as Dynamo generated it. Most are compiled."""
        for number, (full_code, name, code) in self._resume_code.items():
            compiles = self.journal.history.functions[full_code.id].pieces[number]
            if not (compiles and all(each.transformed for each in compiles)):
                yield functools.partial(self._decompile_resume, full_code, number, name, code)

    def _decompile_resume(self, full_code: FullCodeFile, number: int, name: str, code: CodeType) -> None:
        style = Style(name=f"{name}_uncompiled", name_constant=Namer({}, code).constant, standalone=True)
        made = self._listing(code, style, f"What {name} is before Dynamo compiles it.")
        full_code.pieces[number].uncompiled = made.source.name, made.text
        self.stale[full_code.id] = full_code

    def _listing(self, code: CodeType, style: Style, header: str, with_outline: bool = False) -> Listing:
        made = listing(code, style, header, with_outline=with_outline)
        if made.source.unverified:
            self._warn(f"the source of {style.name} is marked UNVERIFIED: {made.source.unverified}")
        return made

    def write_full_code(self, full_code: FullCodeFile) -> None:
        file = self.journal.write(full_code.file, full_code.render(self.journal.history))
        if file != self.journal.history.functions[full_code.id].full_code:
            self.journal.add(events.FullCode(full_code.id, file))


def _install(file: SourceFile, unedited: Path, transformation: Transformation) -> CodeType:
    replacement = file.compile(file.generated.text, unedited, transformation.code)
    transformation.when_discarded(replacement, file.bind(transformation.code, transformation.globals))
    return replacement


def place_of(function: UserFunction) -> Place:
    return Place(absolute(function.file), function.line, function.qualified_name)


def _place_of_call(call: FrameSummary) -> Place:
    return resume_lines.true_place(Place(absolute(call.filename), call.lineno or 0, call.name, call.line or ""))


def _at_true_lines(event: events.Event, code_name: str) -> events.Event:
    match event:
        case events.GraphBreak(place=place, stack=stack):
            # In a break's stack, a resume function goes by the name of the function that it continues.
            own = next((at for at in reversed(stack) if at.function == original_name(code_name)), None)
            true = {at: resume_lines.true_place(at, code_name if at is own else None) for at in stack}
            return dataclasses.replace(
                event, place=place and true.get(place, place), stack=tuple(map(true.__getitem__, stack))
            )
        case events.Shape(stack=stack):
            return dataclasses.replace(event, stack=resume_lines.true_stack(stack))
        case events.Recompiled(reasons=reasons):
            return dataclasses.replace(event, reasons=tuple(map(resume_lines.in_text, reasons)))
    return event
