"""Does the steps to one graph, and keeps how it looked after each."""

from __future__ import annotations

import functools
from collections.abc import Collection, Sequence
from dataclasses import replace

from torchglass.pipeline import selection
from torchglass.pipeline.compiler import closures, codegen, custom, inference, passes, resolution
from torchglass.pipeline.compiler.listing import listing
from torchglass.pipeline.compiler.staged_graph import StagedGraph, blamed_on
from torchglass.pipeline.errors import unknown
from torchglass.pipeline.listings import Listing
from torchglass.pipeline.result import Stage
from torchglass.pipeline.selection import Builtin, Custom, Step

DEFAULT_PASSES = ("cse", "fold", "dce")


def choose_passes(items: Sequence[object] | None) -> list[tuple[str, passes.Pass]]:
    known = passes.named()
    chosen: list[tuple[str, passes.Pass]] = []
    for item in DEFAULT_PASSES if items is None else items:
        if not isinstance(item, str):
            own = selection.custom(item, "pass")
            chosen.append((own.name, functools.partial(custom.transform, function=own.function, name=own.name)))
        elif (name := item.strip().lower()) in known:
            chosen.append((name, known[name]))
        else:
            raise unknown("pass", item, known, f"The passes are {', '.join(known)}, and your own as MODULE:FUNCTION.")
    return chosen


class Stepper:
    def __init__(
        self, unit: StagedGraph, chosen: Sequence[tuple[str, passes.Pass]], unknowns: Collection[str], beautify: bool
    ) -> None:
        """`unknowns` are the names of the sizes and scalars that were given no value."""
        self._unit, self._passes, self._unknowns, self._beautify = unit, chosen, unknowns, beautify
        self._latest: Listing | None = None
        self._conditions: Sequence[str] = ()

    def _with_conditions(self, stage: Stage) -> Stage:
        """Every picture of the graph has to say for which sizes it holds."""
        assumed = f"this graph is for {' and '.join(self._conditions)}" if self._conditions else ""
        passes = tuple(map(self._with_conditions, stage.passes))
        return replace(stage, note="; ".join(filter(None, [stage.note, assumed])), passes=passes)

    def step(self, step: Step) -> Stage:
        before = self._latest
        inner: tuple[Stage, ...] = ()
        with blamed_on(f"the step {step.name!r}"):
            if step is Builtin.opt:
                inference.update(self._unit)
                inner = tuple(self._pass(name, graph_pass) for name, graph_pass in self._passes)
            note = self._do(step) or _summary(inner)
        self._latest = listing(self._unit, self._beautify)
        if self._latest == before and step is Builtin.infer:
            note = "PyTorch had already inferred every dtype and shape"
        return self._with_conditions(Stage(step.name, self._latest, before, note, inner, self._unit.kernels))

    def _do(self, step: Step) -> str | None:
        unit = self._unit
        match step:
            case Custom(name, function):
                custom.transform(unit, function, name)
            case Builtin.parse:
                if not any(node.op.startswith("call") for node in unit.nodes()):
                    return "there is no operation, so torch.compile itself would make no graph"
                self._conditions = inference.conditions(unit, self._unknowns)
            case Builtin.resolve:
                resolution.resolve(unit)
            case Builtin.infer:
                inference.infer(unit)
            case Builtin.specialize:
                return self._specialize()
            case Builtin.cconv:
                had_constants = bool(unit.constants())
                closures.convert(unit)
                return None if had_constants else "the graph refers to no parameter or closed-over tensor"
            case Builtin.codegen:
                codegen.generate(unit)
        return None

    def _specialize(self) -> str | None:
        unit = self._unit
        had_symbols = bool(inference.symbols(unit))
        # A symbol with no name was computed in an earlier graph, perhaps from one that has no value.
        inference.specialize(unit, lambda name: name not in self._unknowns if name else not self._unknowns)
        if left := inference.symbols(unit):
            return f"no value was given for {', '.join(left)}"
        return None if had_symbols else "PyTorch had already fixed every size and scalar"

    def _pass(self, name: str, graph_pass: passes.Pass) -> Stage:
        before = self._latest
        with blamed_on(f"the pass {name!r}"):
            reason = passes.apply(self._unit, graph_pass)
        self._latest = listing(self._unit, self._beautify)
        return Stage(name, self._latest, before, reason or "")


def _summary(done: Sequence[Stage]) -> str:
    """Say which passes ran, and why any could not."""
    refused = [f"{stage.name} was skipped: {stage.note}" for stage in done if stage.note]
    ran = ", ".join(stage.name for stage in done if not stage.note)
    return "; ".join(filter(None, [ran and f"ran {ran}", *refused]))
