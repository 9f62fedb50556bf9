"""Rebuilds from a log's records what a recording learns from its hooks: the functions, and each one's compiles."""

from __future__ import annotations

import functools
import itertools
import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from torchglass.dump import events, stages, trace
from torchglass.dump.codec import plausible
from torchglass.dump.events import Event, Place, Stack
from torchglass.dump.names import NO_GRAPH, FileNames
from torchglass.formats import wrappers
from torchglass.formats.compile_ids import label_of_record, parse_compile_id
from torchglass.formats.files import is_torch
from torchglass.formats.guard_trees import parse_guards
from torchglass.formats.record_names import record_name
from torchglass.formats.resumes import is_resume, original_name
from torchglass.formats.stacks import absolute

UNKNOWN_BACKEND = "unknown"
_STAGES = stages.BY_RECORD
_OPENING = ("dynamo_start", "recompile_reasons")
_ABOUT_A_FAULT = re.compile(r"error|fail|missing|mismatch|death")
"""Most records that we do not read hide no problem, but those with such a name do."""
_NOWHERE = Place("<unknown>", 0, "<unknown function>")


@dataclass
class _Compile:
    number: int
    label: str
    time: float
    stack: Stack | None = None
    """Its own frame comes last."""
    graph: str = NO_GRAPH
    by_inductor: bool = False
    held: list[Event] | None = field(default_factory=list)
    """Its events, until its last record has told us the function and the backend."""


class _DeferredGuards(events.Guards):
    """Guards are much of a log, and a diagnosis reads only those of the frames that recompiled."""

    def __init__(self, compile: int | None, tree: bytes, files: list[str]) -> None:
        vars(self).update(compile=compile, _tree=tree, _files=files)

    @functools.cached_property
    def _parsed(self) -> tuple[tuple[events.Guard, ...], Stack]:
        return parse_guards(vars(self).pop("_tree").decode(errors="replace"), {}, vars(self)["_files"])

    @property
    def guards(self) -> tuple[events.Guard, ...]:
        return self._parsed[0]

    @property
    def places(self) -> tuple[Place, ...]:
        return self._parsed[1]


class Replay:
    """`read` raises one of `MALFORMED` for a record that is not as PyTorch writes it."""

    MALFORMED = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)

    def __init__(self) -> None:
        self.texts: dict[str, bytes] = {}
        """Each artifact, by the name that it would have in a dump."""
        self.not_understood: Counter[str] = Counter()
        self._strings: dict[int, str] = {}
        self._users_files: list[str] = []
        self._translator = trace.Translator(lambda number: self._strings.get(number, _NOWHERE.file))
        self._names = FileNames()
        self._compiles: dict[str, _Compile] = {}
        self._compile_numbers, self._graph_numbers = itertools.count(), itertools.count(1)
        self._function_numbers = itertools.count()
        self._functions: dict[tuple[str, str], dict[int, int]] = {}
        self._resumes: dict[tuple[int, int, str], int] = {}
        self._frames: dict[str, Place] = {}
        self._last_export: bytes | None = None

    def read(self, fields: dict[str, Any], payload: bytes, time: float) -> Iterator[Event]:
        name, body = record_name(fields)
        if name == "str":
            self._learn_file(body[1], str(body[0]))
            return
        label = label_of_record(fields)
        compile = self._compiles.get(label)
        if label and (compile is None or _begins_another(compile, name, payload)):
            yield from self._release(compile)
            compile = self._compiles[label] = _Compile(next(self._compile_numbers), label, time)
        made = list(map(plausible, self._translate(compile, name, body, payload)))
        if compile is None or compile.held is None:
            yield from made
        else:
            compile.held += made
            if name == "compilation_metrics":
                yield from self._release(compile, body)

    def rest(self) -> Iterator[Event]:
        """The compiles that were still going where the log ends."""
        for compile in self._compiles.values():
            yield from self._release(compile)

    def _learn_file(self, number: int, file: str) -> None:
        self._strings[number] = file
        if not is_torch(file):
            self._users_files.append(absolute(file))

    def _translate(self, compile: _Compile | None, name: str, body: Any, payload: bytes) -> Iterator[Event]:
        number = compile.number if compile else None
        if name == "dynamo_start" and compile:
            compile.stack = self._translator.stack(body["stack"])
        elif name == stages.EXPORTED_PROGRAM:
            if payload != self._last_export:  # `draft_export` reports its program a second time.
                yield self._artifact(compile, stages.CAPTURED, payload, is_exported=True)
            self._last_export = payload
        elif name in _STAGES:
            yield self._artifact(compile, _STAGES[name], payload, is_exported=False)
        elif name in trace.AOT_SOURCES:
            self.texts[file := self._names.aot_source(name)] = payload
            yield events.Extra(number, file, trace.AOT_SOURCES[name])
        elif name == trace.GUARDS:
            yield _DeferredGuards(number, payload, self._users_files)
        elif name == "dynamo_guards":  # Before 2.4.
            conditions = (events.Guard("", str(guard["code"])) for guard in json.loads(payload or b"[]"))
            yield events.Guards(number, tuple(conditions))
        elif name == "dynamo_error":  # Where the metrics have no traceback, this is the only one.
            yield trace.traceback_event(number, payload.decode(errors="replace"))
        elif trace.is_translated(name):
            yield from self._translator.events(number, name, body, payload.decode(errors="replace"))
        elif _ABOUT_A_FAULT.search(name):
            self.not_understood[name] += 1

    def _artifact(
        self, compile: _Compile | None, stage: stages.Stage, text: bytes, is_exported: bool
    ) -> events.Artifact:
        if compile and stage is stages.CAPTURED:
            compile.graph = f"__compiled_fn_{next(self._graph_numbers)}"
        if compile and stage in stages.PER_DIRECTION:
            compile.by_inductor = True
        graph = compile.graph if compile else NO_GRAPH
        file = self._names.artifact(graph, stage)
        self.texts[file] = text
        direction = wrappers.direction(text[:100].decode(errors="replace"))
        number = compile.number if compile else None
        return events.Artifact(number, graph, stage.name, file, 0, direction, is_exported=is_exported)

    def _release(self, compile: _Compile | None, metrics: dict[str, Any] | None = None) -> Iterator[Event]:
        if compile is None or compile.held is None:
            return
        held, compile.held = compile.held, None
        frame = parse_compile_id(compile.label).frame
        # A compile that is refused at the recompile limit names no code, so it takes that of its frame's last.
        code = compile.stack[-1] if compile.stack else _code_in(metrics or {}) or self._frames.get(frame, _NOWHERE)
        self._frames[frame] = code
        made: list[Event] = []
        function, resume = self._piece(code, frame, made)
        backend = "inductor" if compile.by_inductor else UNKNOWN_BACKEND
        callers = tuple(call for call in (compile.stack or ())[:-1] if "/torch/_dynamo/" not in call.file)
        yield from made
        yield events.CompileStarted(compile.number, compile.label, function, resume, backend, compile.time, callers)
        yield from held

    def _piece(self, code: Place, frame: str, made: list[Event]) -> tuple[int, int | None]:
        resumed, name = is_resume(code.function), original_name(code.function)
        namesakes = self._functions.setdefault((code.file, name), {})
        line = max((line for line in namesakes if line <= code.line), default=code.line) if resumed else code.line
        if line not in namesakes:
            namesakes[line] = next(self._function_numbers)
            made.append(events.Function(namesakes[line], Place(code.file, line, name)))
        if not resumed:
            return namesakes[line], None
        key = namesakes[line], code.line, frame
        if key not in self._resumes:
            self._resumes[key] = len(self._resumes)
            made.append(events.Resume(self._resumes[key], namesakes[line], code.line))
        return namesakes[line], self._resumes[key]


def _begins_another(compile: _Compile, name: str, payload: bytes) -> bool:
    """`torch.compiler.reset()` starts the labels again."""
    if compile.held is not None:
        return name == "dynamo_start" and compile.stack is not None
    opens_timeline = name == "chromium_event" and b'"name": "dynamo",' in payload and b'"ph": "B"' in payload
    return name in _OPENING or opens_timeline


def _code_in(metrics: dict[str, Any]) -> Place | None:
    file, line, name = (metrics.get(key) for key in ("co_filename", "co_firstlineno", "co_name"))
    named = isinstance(file, str) and isinstance(line, int) and isinstance(name, str)
    return Place(absolute(str(file)), int(line or 0), str(name)) if named else None
