"""Finds the graphs for which CUDA graphs were asked for and skipped."""

from __future__ import annotations

from collections.abc import Iterator

from torchglass.diagnosis.findings import Finding, finding_for
from torchglass.dump.events import CudagraphWarning
from torchglass.dump.history import Compile
from torchglass.formats.cudagraph_skips import Skip, parse_skip
from torchglass.formats.stacks import nearest_of_user
from torchglass.rules.context import Context


def findings(context: Context) -> Iterator[Finding]:
    by_cause: dict[Skip, list[Compile]] = {}
    for compile in context.history.compiles.values():
        for finished in filter(None, (compile.finished, compile.backward_finished)):
            if text := finished.metrics.get("cudagraph_skip_reason"):
                by_cause.setdefault(parse_skip(str(text)), []).append(compile)
    for skip, compiles in by_cause.items():
        name = context.history.name_of(compiles[0])
        place = nearest_of_user(compiles[0].whole_stack(skip.stack)) if skip.stack else context.home(compiles[0])
        advice, summary = context.advise("cudagraph_skip", skip), f"{name} runs without CUDA graphs: {skip.reason}"
        yield finding_for(
            context, advice, place, name, summary, cause=skip.reason, compiles=compiles, count=len(compiles)
        )
    warnings = context.history.of(CudagraphWarning)
    for skip, call in dict.fromkeys((parse_skip(each.message), nearest_of_user(each.stack)) for each in warnings):
        advice, place = context.advise("cudagraph_skip", skip), nearest_of_user(skip.stack) or call
        summary = advice.meaning or f"a call ran without CUDA graphs: {skip.reason}"
        yield finding_for(context, advice, place, None, summary, cause=skip.reason, compiles=())
