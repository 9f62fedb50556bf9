"""Writes the graphs and kernels of one compile, and works out which of them run."""

from __future__ import annotations

import bisect
import dataclasses
import itertools
import json
from collections.abc import Mapping
from dataclasses import dataclass, field

from torchglass.dump import events, outcome, running, stages
from torchglass.dump.edits import Generated
from torchglass.dump.events import Stack
from torchglass.dump.history import Compile
from torchglass.dump.journal import Journal
from torchglass.dump.names import FileNames
from torchglass.dump.text import comment, one_line
from torchglass.dynamo import inductor, live
from torchglass.formats import fx, fx_inputs, fx_wrapping, wrappers
from torchglass.formats.stacks import parse_stack
from torchglass.recording import fx_text


@dataclass
class ArtifactFile:
    """A graph's or a kernel's file."""

    event: events.Artifact
    generated: Generated
    stacks: dict[int, list[Stack]] = field(default_factory=dict)
    """For a line that calls a kernel, the calls in the program that it computes. Only where Inductor tracked them."""


@dataclass
class _Draft:
    """What it takes to write a file again, once it is known whether it runs."""

    file: ArtifactFile
    wanted: str
    title: list[str]
    body: str
    marks: dict[int, str]


class Artifacts:
    def __init__(self, journal: Journal, names: FileNames, compile: int | None, subject: str | None) -> None:
        self.runnable: list[ArtifactFile] = []
        """It grows when a backward is compiled."""
        self._journal = journal
        self._names = names
        self._number = compile
        self._subject = subject
        self._drafts: list[_Draft] = []
        self._captured = ""

    @property
    def _compile(self) -> Compile:
        return self._journal.history.compiles.get(self._number, self._journal.history.other)

    def add(
        self, graph: str, stage: stages.Stage, text: str, origin: str | None = None, is_exported: bool = False
    ) -> ArtifactFile:
        meaning = stages.EXPORTED_MEANING if is_exported else stage.meaning
        title = comment(f"{meaning}, for {self._subject}." if self._subject else f"{meaning}.")
        direction = wrappers.direction(text)
        body, marks = _unmarked(text if stage is stages.KERNEL else self._readable(stage, text))
        # A wrapper's comments vary with the state of the caches. A graph's name the user's lines, and must stay true.
        basis = wrappers.without_comments(body) if stage is stages.KERNEL else body
        wanted, text = self._names.artifact(graph, stage), _text(title, running.UNDECIDED, body)
        name = self._journal.write(wanted, text, basis)
        header_lines = len(title) + len(running.UNDECIDED)
        event = events.Artifact(self._number, graph, stage.name, name, header_lines, direction, origin, is_exported)
        self._journal.add(event)
        file = ArtifactFile(event, Generated(self._journal.folder / name, text, basis))
        self._drafts.append(_Draft(file, wanted, title, body, marks))
        if stage is stages.KERNEL and self._compile.transformed:  # A backward, built at its first use.
            self._declare([file])
        if self._number is None:
            self.settle()
        return file

    def _readable(self, stage: stages.Stage, text: str) -> str:
        text = fx_inputs.tidied(fx.as_python(text))
        if stage is stages.CAPTURED:
            self._captured = text
        elif stage in (stages.JOINT, stages.FORWARD) and "PlainAOTInput" in text:
            text = fx_inputs.explained(text, fx_inputs.inputs_of(self._captured))
        return fx_wrapping.wrapped(text)

    def add_kernel_stacks(self, payload: str) -> None:
        """Attach a kernel's provenance to the wrapper that was reported last."""
        kernels = [draft for draft in self._drafts if draft.marks]
        if kernels and payload:
            tracebacks, file = json.loads(payload), kernels[-1].file
            for line, mark in kernels[-1].marks.items():
                file.stacks[file.event.header_lines + line] = list(map(parse_stack, tracebacks.get(mark, ())))

    def examine(self, compiled: Mapping[str, object]) -> None:
        """Compare the files with what the backend returned for each graph."""
        for graph, callable in compiled.items():
            files = [draft.file for draft in self._drafts if draft.file.event.graph == graph]
            behind = live.artifacts_of(callable)
            if self._compile.backend == "inductor" or behind.wrappers:
                self._declare([file for file in files if behind.wrappers_from(file.event.origin)])
            elif files:
                self._declare(self._running_graphs(graph, files, behind.graphs))

    def _running_graphs(self, graph: str, files: list[ArtifactFile], held: list[live.Graph]) -> list[ArtifactFile]:
        def of(*wanted: stages.Stage) -> list[ArtifactFile]:
            return [file for file in files if stages.BY_NAME[file.event.stage] in wanted]

        last = of(stages.FORWARD, stages.BACKWARD) or of(stages.CAPTURED)
        # PyTorch's own two backends change no node that they keep, and comparing whole texts is slow.
        if self._compile.backend in stages.BACKENDS.values():
            names = [each.node_names() for each in held]
            if all(fx.assigned_names(file.generated.text) in names for file in last):
                return last
        prints = list(map(fx_text.fingerprint, held))
        found = [file for file in last if fx_text.fingerprint_of_text(file.generated.text) in prints]
        if len(found) < len(last):  # The backend changed a graph after PyTorch had reported it.
            shown = [fx_text.fingerprint_of_text(file.generated.text) for file in files]
            for candidate, fingerprint in zip(held, prints, strict=True):
                if fingerprint in shown:
                    continue
                if (
                    fx_text.fingerprint_of_text(fx_inputs.tidied(text := fx.as_python(candidate.readable())))
                    == fingerprint
                ):
                    shown.append(fingerprint)
                    found.append(self.add(graph, stages.FINAL, text))
        return found

    def _declare(self, files: list[ArtifactFile]) -> None:
        self.runnable += files
        self._journal.add(events.Runnable(self._number, tuple(file.event.file for file in files)))

    def settle(self) -> None:
        """Bring up to date what the first lines of each file say."""
        for draft in self._drafts:
            file = draft.file
            text = _text(draft.title, running.notice(file.event, self._compile), draft.body)
            if text != file.generated.text:
                self._journal.write(draft.wanted, text, file.generated.basis)
                file.generated = dataclasses.replace(file.generated, text=text)
            if outcome.was_replayed(self._compile):
                file.stacks.clear()  # They are those of whichever program filled the cache.
        if self._number is None or (self._compile.finished and not outcome.awaits_backward(self._compile)):
            self._drafts, self._captured = [], ""


def _text(title: list[str], notice: tuple[str, str], body: str) -> str:
    return "\n".join([*title, *(f"# {one_line(line, 2000)}" for line in notice), body])


def _unmarked(text: str) -> tuple[str, dict[int, str]]:
    """Inductor's name for the kernel that a line calls. Marks that only we asked for go, so that no line moves."""
    lines: list[str] = []
    marks = {}
    for line in text.rstrip("\n").split("\n"):
        mark = wrappers.provenance_handle(line)
        if not (mark and inductor.tracks_lines_for_us()):
            lines.append(line)
        if mark:
            marks[len(lines) + 1] = mark
    text = "\n".join(lines) + "\n"
    # Other lines can come between a mark and its call, such as the one that gets a Triton kernel's stream.
    calls = [call.line for call in wrappers.parse_wrapper(text).calls] if marks else []
    starts = [*marks, len(lines) + 1]
    return text, {
        next((call for call in calls[bisect.bisect_left(calls, line) :][:1] if call < end), line): marks[line]
        for line, end in itertools.pairwise(starts)
    }
