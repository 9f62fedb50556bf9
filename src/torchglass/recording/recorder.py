"""Stands between the compiler and the `EventRecorder`, so that nothing we do can reach the program."""

from __future__ import annotations

import contextlib
import multiprocessing.util
import os
import platform
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from types import CodeType
from typing import ClassVar

import torchglass
from torchglass import numerics, profiling
from torchglass.decompiler.headroom import headroom
from torchglass.diagnosis.overview import open_index_with
from torchglass.diagnosis.run import diagnose
from torchglass.dump import checks, events, stages, trace
from torchglass.dump.discovery import processes_in
from torchglass.dump.folders import this_machine
from torchglass.dump.journal import Journal
from torchglass.dump.reader import DumpError
from torchglass.dump.text import one_line
from torchglass.dynamo import backends, cache, cudagraphs, features, inductor, precompiled, prefixes, releases
from torchglass.dynamo.frames import CompilingFrame, Transformation
from torchglass.dynamo.trace import TraceRecord
from torchglass.dynamo.wrappers import place_of as place_of_target
from torchglass.formats.files import is_library
from torchglass.formats.stacks import Stack
from torchglass.interrupts import reraise_if_from_signal
from torchglass.numerics.writer import NumericsWriter
from torchglass.recording import bytecode, watcher
from torchglass.recording.ending import program_stack, raised_event
from torchglass.recording.event_recorder import EventRecorder, place_of
from torchglass.recording.options import Options
from torchglass.recording.runs import launched_rank, own_rank
from torchglass.recording.stances import StanceCounter
from torchglass.recording.wrappers import WrapperTracker


class _Process:
    """The part of a recorder that a forked child must not inherit."""

    def __init__(self) -> None:
        self.pid = os.getpid()
        self.lock = threading.RLock()
        self.writer: EventRecorder | None = None
        self.closed = False
        self.is_forked = False
        self.said: set[str] = set()
        self.began = time.monotonic()
        self.seconds_on_pages = 0.0
        self.page_writes = 0


class Recorder:
    """One recording, and its watcher's `CompileObserver`. Of several, the latest to start takes over until it stops."""

    _active: ClassVar[list[Recorder]] = []
    _named: ClassVar[set[str]] = set()
    """What this PyTorch lacks is said once, however many recordings there are."""

    def __init__(self, root: Path, run: str, options: Options) -> None:
        self._root = root
        self._run = run
        self._options = options
        self._undo = contextlib.ExitStack()
        self._watcher = watcher.Watcher(self)
        self._was_paused = False
        self.at_end: list[Callable[[], Iterable[events.Event]]] = []
        """Each gives events for the end of the record, such as measurements."""
        self.when_ended: Callable[[], None] = lambda: None
        """It is called once the record is whole, and before another run can clear it."""
        self._process = _Process()
        self._numerics = NumericsWriter(self)
        self._by_label: dict[str, int] = {}
        self._wrappers = WrapperTracker(self._watcher.shielded)
        self._stances = StanceCounter(self._watcher.shielded)

    def claim_folder(self) -> None:
        """Claim the folder now, and not when something compiles. Raises `DumpError` for a bad path."""
        try:
            writer = self._writer(afresh=True)
        except OSError as error:
            self._report(None, "anything", error)
            return
        with self.shielded(None, "the functions that were compiled earlier"):
            assert writer is not None
            if earlier := cache.compiled_functions():
                writer.journal.add(events.CompiledEarlier(tuple(map(place_of, earlier))))
        self._write_pages()

    def start(self) -> None:
        for outer in self._active[-1:]:
            outer._watcher.paused = outer._was_paused = True
            with outer.shielded(None, "a note of the nested recording"):
                if writer := outer._own.writer if outer._root == self._root else outer._writer():
                    writer.journal.add(events.Paused(str(self._root)))
                    outer._write_pages()
        self._active.append(self)
        self._watcher.attach(self._options.keeps_intermediates)
        with self.shielded(None, "the calls that are not compiled"):
            self._undo.enter_context(self._wrappers.tracking())
            self._undo.enter_context(self._stances.tracking())
        with self.shielded(None, "what is compiled ahead of time"):
            self._undo.enter_context(precompiled.observing(self._on_precompiled))
        with self.shielded(None, "what becomes of CUDA graphs at run time"):
            self._undo.enter_context(cudagraphs.observing_warnings(self._on_cudagraph_warning))
        with self.shielded(None, "the names that are taken from compiled modules"):
            self._undo.enter_context(prefixes.observing(self._on_names_taken))
        if self._options.stage:
            with self.shielded(None, f"the stage {self._options.stage!r}"):
                self._undo.enter_context(backends.substituted(stages.BACKENDS[self._options.stage]))
        if self._options.provenance:
            with self.shielded(None, "the provenance of kernels"):
                self._undo.enter_context(inductor.provenance())
        if self._options.numerics:
            with self.shielded(None, "the checks of numerics"):
                self._undo.enter_context(numerics.checking(tuple(self._options.numerics), self._numerics))
        if self._options.profile:
            with self.shielded(None, "the run time"):
                self._undo.enter_context(profiling.measuring(self.compile_labelled, self.at_end.append))

    def stop(self, error: BaseException | None) -> None:
        self._undo.close()
        self._watcher.detach()
        self._active.remove(self)
        for outer in self._active[-1:]:
            outer._watcher.paused = False
        self.close(error, with_findings=True)

    def close(self, error: BaseException | None, *, with_findings: bool = False) -> None:
        """Finish the dump. Whatever the hooks report afterwards is dropped."""
        process = self._own
        with self.shielded(None, "the calls that were not compiled"):
            self._note_ending(error)
        while self.at_end and not process.is_forked:
            with self.shielded(None, "the measurements"):
                for event in self.at_end.pop(0)():
                    if journal := self.journal():
                        journal.add(event)
        for decompile in process.writer.uncompiled_resumes() if process.writer else ():
            with self.shielded(None, "the uncompiled text of a resume function"):
                decompile()
        with self.shielded(None, "the end of the recording"):
            self._numerics.settle()
            self._write_pages(whatever_it_costs=True)
            writer, process.writer, process.closed = process.writer, None, True
            if writer:
                self._note_a_reset(writer.journal)
                ending = None if error is None else type(error).__name__
                writer.journal.close(ending, while_locked=(lambda: None) if process.is_forked else self.when_ended)
                if with_findings:  # Under `torchglass record` the command adds them, for all processes.
                    with headroom():  # The rules parse the program's files.
                        diagnosis = diagnose(processes_in(writer.journal.folder)[:1])
                    open_index_with(diagnosis, writer.journal.folder, self._warn)
                history = writer.journal.history
                if history.compiled_earlier and not (history.compiles or history.paused_by or self._options.profile):
                    self._warn(
                        f"nothing was compiled inside the block, so {self._root} is empty. To capture functions "
                        "that were compiled before it, call torch.compiler.reset() first."
                    )

    def _note_a_reset(self, journal: Journal) -> None:
        """Take back the list of what was compiled earlier, if the block has dropped it all before compiling."""
        history = journal.history
        if history.compiled_earlier and not history.compiles and not cache.compiled_frames():
            journal.add(events.CompiledEarlier(()))

    def _note_ending(self, error: BaseException | None) -> None:
        last = [*self._wrappers.never_compiled(), *self._stances.sent_to_eager(), raised_event(error)]
        # A worker imports the program's modules, with their wrappers, and is not meant to call them.
        is_worker = multiprocessing.parent_process() is not None or self._own.is_forked
        for event in filter(None, last):
            is_the_users = event.stack and not is_library(event.stack[-1].file)
            deserves_folder = not is_worker and (is_the_users or not isinstance(event, events.Wrapped))
            if not self._was_paused and (writer := self._writer() if deserves_folder else self._own.writer):
                writer.note(event)

    @contextlib.contextmanager
    def shielded(self, compile: int | None, what: str) -> Iterator[None]:
        with self._own.lock:
            try:
                yield
            except Exception as error:
                reraise_if_from_signal(error)
                self._report(compile, what, error)

    def _on_precompiled(self, function: object, way: str) -> None:
        with self.shielded(None, "what is compiled ahead of time"):
            if (place := place_of_target(function)) and not self._watcher.paused and (writer := self._writer()):
                self._wrappers.served(place)
                writer.note(events.Precompiled(place, way, program_stack()))

    def _on_cudagraph_warning(self, message: str) -> None:
        with self.shielded(None, "a warning about CUDA graphs"):
            if not self._watcher.paused and (writer := self._writer()):
                writer.note_once(events.CudagraphWarning(message, program_stack()))

    def _on_names_taken(self, method: str) -> None:
        with self.shielded(None, "the names that are taken from a compiled module"):
            if not self._watcher.paused and (writer := self._writer()):
                writer.note_once(events.NamesTaken(method, program_stack()))

    def compile_labelled(self, label: str) -> int | None:
        """The compile in progress, by Dynamo's id. None while a nested recording has taken over."""
        return None if self._watcher.paused else self._by_label.get(label)

    def note_wrapper(self, context: object, target: object, calls: Stack) -> None:
        """Learn which calls led to a `torch.compile` that came before the recording."""
        self._wrappers.adopt(context, target, calls)

    def journal(self) -> Journal | None:
        return writer.journal if (writer := self._writer()) else None

    def started(self, compile: int, compiling: CompilingFrame) -> None:
        self._by_label[compiling.label] = compile
        if writer := self._writer():
            with self.shielded(compile, "the functions that were compiled earlier"):
                self._note_a_reset(writer.journal)
            writer.started(compile, compiling, self._wrappers.running())
            with self.shielded(compile, "the guards of earlier variants"):
                writer.earlier_variants(compile, compiling, self._by_label)
            with self.shielded(compile, "its arguments"):
                writer.facts.started(compile)
            self._write_pages(full_codes=False)

    def traced(self, compile: int | None, record: TraceRecord) -> None:
        name = record.name
        # Inductor's workers and other bystanders log too. That is no reason to give them a folder.
        is_work = name in stages.BY_RECORD or (name in trace.SHAPES and backends.is_in_export())
        writer = self._writer() if is_work else self._own.writer
        if writer is None:
            return
        if compile is None and name in trace.FIRST_RUNS:
            compile = self._by_label.get(str(record.body().get("compile_id")))
        if compile not in writer.journal.history.compiles:  # It began before a fork.
            compile = None
        with self.shielded(compile, name):
            for event in writer.traced(compile, record):
                writer.facts.after(event)
        if name.endswith("compilation_metrics"):
            self._write_pages()
        elif name in stages.BY_RECORD or name in trace.AOT_SOURCES:
            self._write_pages(full_codes=False)

    def extra(self, compile: int | None, title: str | None, text: str) -> None:
        # FX also generates code in processes that compile nothing.
        if writer := self._own.writer if title is None else self._writer():
            writer.extra(compile if compile in writer.journal.history.compiles else None, title, text)
            self._write_pages(full_codes=False)

    def transformed(self, compile: int, frame: Transformation) -> CodeType | None:
        writer = self._own.writer
        if writer is None:
            return None
        try:
            return writer.transformed(compile, frame, self._options.run_source)
        finally:
            for kind in bytecode.KINDS if self._options.log_bytecode else ():
                with self.shielded(compile, f"its {kind}"):
                    writer.code_object(compile, frame, kind)
            with self.shielded(compile, "which compiled functions it inlines"):
                self._wrappers.traced()
            with self.shielded(compile, "the listing of its bytecode"):
                writer.instructions(compile, frame)
            with self.shielded(compile, "which of its graphs run"):
                writer.running_graphs(compile, frame)
            with self.shielded(compile, "which of its graphs are not checked"):
                self._numerics.compiled(compile, (frame.stable_names().get(name, name) for name in frame.graphs()))
            with self.shielded(compile, "what it writes"):
                writer.facts.transformed(compile)
            with self.shielded(compile, "its resume functions"):
                writer.note_resumes(compile, frame)

    @property
    def _own(self) -> _Process:
        if self._process.pid != os.getpid():
            self._process = _Process()
            self._process.is_forked = True
        return self._process

    def _writer(self, *, afresh: bool = False) -> EventRecorder | None:
        process = self._own
        if process.writer is None and not process.closed:
            process.closed = True  # If the folder cannot be had, do not try again for every record.
            journal = Journal.begin(self._root, self._start_event(), self._warn, afresh=afresh, rank=own_rank())
            process.writer = EventRecorder(journal, self._warn)
            process.closed = False
            if process.is_forked:  # multiprocessing ends such a child without running its `atexit` handlers.
                multiprocessing.util.Finalize(None, self.close, (None,), exitpriority=-100)
            self._name_what_is_lacking(journal)
            if self._options.numerics:
                journal.add(checks.Checking(None, tuple(self._options.numerics)))
        return process.writer

    def _name_what_is_lacking(self, journal: Journal) -> None:
        by_reason: dict[str, list[str]] = {}
        optional = [features.WILD_FX_CODE] if self._options.keeps_intermediates else []
        optional += [features.PROVENANCE] if self._options.provenance else []
        for feature in features.absent(*optional):
            absent = tuple(stages.BY_RECORD[record].name for record in feature.records if record in stages.BY_RECORD)
            journal.add(events.Lacking(feature.what, feature.why_absent, absent))
            if feature.what not in self._named:
                self._named.add(feature.what)
                by_reason.setdefault(feature.why_absent, []).append(feature.what)
        if by_reason:
            losses = ". ".join(f"{'; '.join(whats)} ({reason})" for reason, whats in by_reason.items())
            self._warn(f"torch {releases.torch_version()} cannot give: {losses}. The rest is recorded.")

    def _start_event(self) -> events.Start:
        rank = watcher.distributed_rank()
        return events.Start(
            run=self._run,
            pid=os.getpid(),
            time=time.time(),
            rank=launched_rank() if rank is None else rank,
            program=os.path.basename(sys.argv[0]) if sys.argv else "",
            versions={
                "torchglass": torchglass.__version__,
                "torch": releases.torch_version(),
                "python": platform.python_version(),
            },
            machine=this_machine(),
        )

    def _write_pages(self, *, full_codes: bool = True, whatever_it_costs: bool = False) -> None:
        """Bring index.md and the full_code files up to date, so that a kill leaves them readable.

        Each is rewritten whole, which would cost quadratic time in a large run. So they get a share of the time,
        most of which is saved for when a compile has ended. The first few are small, and are written however busy
        the machine is.
        """
        process, began = self._own, time.monotonic()
        affordable = process.seconds_on_pages < (0.05 + 0.004 * (began - process.began)) / (1 if full_codes else 5)
        if process.writer is None or not (affordable or whatever_it_costs or process.page_writes < 12):
            return
        process.page_writes += 1
        while full_codes and process.writer.stale:
            _, full_code = process.writer.stale.popitem()
            with self.shielded(None, full_code.file):
                process.writer.write_full_code(full_code)
        with self.shielded(None, "the index"):
            process.writer.journal.write_index()
        process.seconds_on_pages += time.monotonic() - began

    def _report(self, compile: int | None, what: str, error: Exception) -> None:
        reason = one_line(f"{type(error).__name__}: {error}")
        # One cause, one warning. A full disk fails every later write, and whatever builds on those.
        cause = "disk" if isinstance(error, OSError | DumpError) or "disk" in self._own.said else type(error).__name__
        self._warn(f"could not record {what} in {self._root} ({reason}). The program continues.", cause)
        if writer := self._own.writer:
            with contextlib.suppress(OSError):
                writer.journal.add(events.Missing(compile, what, reason))

    def _warn(self, message: str, cause: str | None = None) -> None:
        said = self._own.said
        if (cause or message) in said:
            return
        said.add(cause or message)
        try:
            warnings.warn_explicit(f"torchglass: {message}", RuntimeWarning, "<recording>", 0, module="torchglass")
        except RuntimeWarning:  # The program turns warnings into errors, and this one is not its business.
            with contextlib.suppress(OSError, ValueError):
                print(f"torchglass: {message}", file=sys.stderr)
