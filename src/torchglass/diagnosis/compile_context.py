"""The one object through which detectors and rules see a process, and with which they make findings."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from torchglass.diagnosis import syntax
from torchglass.diagnosis.compile_calls import CompileCall
from torchglass.diagnosis.findings import Advice, Finding, Related
from torchglass.diagnosis.rules import RULES, kind_of, module_of
from torchglass.diagnosis.sites import Site
from torchglass.dump import events, stages
from torchglass.dump.history import Compile, History
from torchglass.formats.files import is_torch
from torchglass.formats.fx import PrintedGraph, PrintedNode, parse_graphs
from torchglass.formats.resumes import original_name
from torchglass.formats.stacks import Place, absolute, nearest_of_user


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

    def advise(self, kind: str, evidence: object) -> Advice:
        """Return the advice of the first rule for this kind of finding that applies."""
        for id in RULES[kind]:
            advice: Advice | None = module_of(id).advise(evidence, self)
            if advice:
                return advice._replace(rule=id)
        raise AssertionError(f"the last rule for {kind} must always apply")

    def finding(
        self,
        advice: Advice,
        place: Place | None,
        function: str | None,
        summary: str,
        *,
        cause: str,
        compiles: Iterable[Compile],
        count: int | None = None,
        seconds: float | None = None,
        details: Iterable[str] = (),
        related: Iterable[tuple[Place | None, str]] = (),
        eagerly: bool = False,
    ) -> Finding:
        """Make a finding. Of `related`, it keeps the places that are known and are not its own."""
        place = self.quoted(advice.place or place)
        known = place if place and place.line > 0 else None
        pointers = [(self.quoted(at), note) for at, note in advice.related if at and str(at) != str(known)]
        others = (Related(at.file, at.line, note) for at, note in (*pointers, *related) if at and at.line > 0)
        return Finding(
            kind_of(advice.rule),
            function,
            known.file if known else None,
            known.line if known else None,
            summary,
            advice.fix,
            count,
            None if seconds is None else round(seconds, 3),
            code=place.code or None if place else None,
            details=[*(f"{at} {note}" + (f": {at.code}" if at and at.code else "") for at, note in pointers), *details],
            rule=advice.rule,
            column=syntax.column(self.history, known, advice.name) if known else None,
            related=[at for at in dict.fromkeys(others) if not known or (at.file, at.line) != (known.file, known.line)],
            _settings=advice.settings,
            _cause=cause,
            _runs_eagerly=eagerly,
            _is_normal=advice.is_normal and not eagerly,
            _compiles=tuple(dict.fromkeys(("", each.started.compile or 0) for each in compiles if each.started)),
        )

    def site(self, place: Place | None) -> Site:
        place = self.quoted(place)
        return Site(place, syntax.tree_of(self.history, place) if place else None)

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
        return dataclasses.replace(place, code=syntax.recorded_line(self.history, place).strip())
