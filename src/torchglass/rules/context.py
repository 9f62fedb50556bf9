"""Gives rules the record of one process and the model of its source."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from torchglass import rules
from torchglass.analysis.program import Program
from torchglass.analysis.sites import Site
from torchglass.dump import events, stages
from torchglass.dump.facts import BreakFacts
from torchglass.dump.history import Compile, History
from torchglass.dump.measurements import Measured
from torchglass.dump.source_files import line_in
from torchglass.formats.files import is_torch
from torchglass.formats.fx import PrintedGraph, PrintedNode, parse_graphs
from torchglass.formats.resumes import original_name
from torchglass.formats.stacks import Place, Stack, absolute, nearest_of_user
from torchglass.rules.advice import Advice
from torchglass.rules.compile_calls import CompileCall

_GRADIENT_CALLS = ("grad", "backward", "zero_grad", "fit", "Trainer")


def place_of(node: PrintedNode) -> Place | None:
    origin = node.origin
    return Place(absolute(origin.file), origin.line, origin.function, origin.code.strip()) if origin else None


def _calls_inside(stack: Iterable[Place], functions: Iterable[Place]) -> list[Place]:
    """List the calls that these functions make, or their resume functions. They are known by file and name."""
    names = {(place.file, place.function.rpartition(".")[2]) for place in functions}
    return [call for call in stack if (call.file, original_name(call.function)) in names]


@dataclass(frozen=True)
class Context:
    history: History
    text_of: Callable[[str], str | None] = lambda file: None
    """Gives the text of an artifact."""

    def advise(self, kind: str, evidence: object, after: str = "") -> Advice:
        """Return the advice of the first rule for this kind of finding that applies, or the first after another."""
        ids = rules.of_kind(kind)
        for id in ids[ids.index(after) + 1 if after else 0 :]:
            advice: Advice | None = rules.module_of(id).advise(evidence, self)
            if advice:
                return advice._replace(rule=id)
        raise AssertionError(f"the last rule for {kind} must always apply")

    @functools.cached_property
    def program(self) -> Program:
        frames = (frame for there in self._break_facts.values() for facts in there for frame in facts.frames)
        return Program(self.history.sources, frames, (each.function for each in self.history.wrappers.values()))

    @functools.cached_property
    def _break_facts(self) -> dict[tuple[str, int], list[BreakFacts]]:
        """By the file and line at which Dynamo stood, earliest first."""
        found: dict[tuple[str, int], list[BreakFacts]] = {}
        for event in (each for compile in self.history.all_compiles for each in compile.of(events.AtBreak)):
            if event.place:
                found.setdefault((event.place.file, event.place.line), []).append(event.facts)
        return found

    def facts_at(self, place: Place | None, title: str, line: Place | None) -> BreakFacts | None:
        """Return the facts of a break at a place, preferably one with this title that came through `line`."""
        there = self._break_facts.get((place.file, place.line), []) if place else []

        def fit(facts: BreakFacts) -> tuple[bool, bool]:
            return any(str(each.place) == str(line) for each in facts.frames), title.startswith(facts.type or "?")

        return max(there, key=fit, default=None)

    def stack_of(self, compile: Compile, event: events.GraphBreak) -> Stack:
        """Return the calls that led to a break. PyTorch's own list drops a function that calls one of the same name."""
        stack = compile.whole_stack(event.stack or tuple(filter(None, [event.place])))
        traced, known = self._traced_calls.get(event.stack, ()), set(map(str, stack))
        if all(str(call) in known for call in traced):
            return stack
        return (*compile.callers, *filter(None, map(self.quoted, traced)))

    @functools.cached_property
    def _traced_calls(self) -> dict[Stack, Stack]:
        found = {}
        for compile in self.history.all_compiles:
            record = (each for each in compile.record if isinstance(each, events.GraphBreak | events.AtBreak))
            for cut, at in itertools.pairwise(record):
                if isinstance(cut, events.GraphBreak) and isinstance(at, events.AtBreak) and cut.place == at.place:
                    found[cut.stack] = tuple(frame.place for frame in at.facts.frames)
        return found

    @property
    def torch_version(self) -> str:
        return self.history.start.versions.get("torch", "") if self.history.start else ""

    @property
    def release(self) -> tuple[int, ...]:
        """The first two numbers of PyTorch's version. A log has none."""
        return tuple(map(int, re.findall(r"\d{1,9}", self.torch_version)[:2]))

    def site(self, place: Place | None, span: tuple[int, ...] = ()) -> Site:
        return self.program.site(self.quoted(place), span)

    @functools.cached_property
    def takes_gradients(self) -> bool:
        """Whether the run computed gradients, or the program's source can."""
        has_run = any(each.has_backward or each.backward_seconds for each in self.history.of(Measured))
        return has_run or any(name in each.calls for each in self.program.own_modules for name in _GRADIENT_CALLS)

    def captured(self, compile: Compile) -> list[PrintedGraph]:
        """Return the graph that a compile captured last, with its subgraphs."""
        files = [each.file for each in compile.artifacts if each.stage == stages.CAPTURED.name]
        return parse_graphs(self.text_of(files[-1]) or "") if files else []

    def setting(self, compile: Compile, name: str, component: str = "dynamo") -> object:
        """Return the value that one of PyTorch's settings had during a compile, or None if it was not recorded."""
        return self._settings.get(id(compile), {}).get(component, {}).get(name)

    @functools.cached_property
    def _settings(self) -> dict[int, dict[str, dict[str, object]]]:
        present: dict[str, dict[str, object]] = {}
        by_compile = {}
        for compile in self.history.compiles.values():
            for event in compile.of(events.Configured):
                present = {**present, event.component: {**present.get(event.component, {}), **event.settings}}
            by_compile[id(compile)] = present
        return by_compile

    def compile_call(self, compile: Compile) -> CompileCall:
        """Return who called `torch.compile` for the function that a compile belongs to."""
        wrapper = self.history.wrappers.get(compile.started.wrapper if compile.started else None)
        return CompileCall(wrapper.stack if wrapper else (), compile.callers)

    def is_pytorchs(self, compile: Compile) -> bool:
        """Whether the function is one of PyTorch's own, such as the forward of DistributedDataParallel."""
        function = self.history.function_of(compile)
        return function is None or is_torch(function.place.file)

    def home(self, compile: Compile) -> Place | None:
        """Return the function's own first line or, if it is a library's, the user's line that called it."""
        function = self.history.function_of(compile)
        return nearest_of_user((*compile.callers, function.place)) or function.place if function else None

    def call_of(self, compile: Compile) -> Place | None:
        """Return the user's line that called into compiled code. Inside it, frames also start at each graph break."""
        stack = compile.callers
        inside = _calls_inside(stack, (function.place for function in self.history.functions.values()))
        return nearest_of_user((stack[: stack.index(inside[0])] if inside else stack) or stack)

    def compiled_caller(self, compile: Compile) -> Place | None:
        """Return the line in another compiled function that called this one, which a graph break kept apart from it."""
        if (own := self.history.function_of(compile)) is None:
            return None
        places = (each.place for each in self.history.functions.values())
        others = (place for place in places if place != own.place and not is_torch(place.file))
        calls = reversed(_calls_inside(compile.callers, others))
        definition = self.site(own.place).function  # Many functions of a file are called `forward`.
        return next((call for call in calls if not definition or self.site(call).function is not definition), None)

    def quoted(self, place: Place | None) -> Place | None:
        """Add the recorded text of its line to a place."""
        if place is None or place.code:
            return place
        return dataclasses.replace(place, code=line_in(self.history.sources.get(place.file, ""), place.line).strip())
