"""Gathers a run into the report, one process after another, so that only compressed text piles up."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import torchglass
from torchglass.diagnosis.layout import name_ranks
from torchglass.diagnosis.run import Diagnosis, diagnose
from torchglass.dump import events
from torchglass.dump.history import History
from torchglass.dump.processes import Process
from torchglass.dump.text import count
from torchglass.report import findings, run_time
from torchglass.report.drawing_budget import GraphDrawer
from torchglass.report.listings import Listings
from torchglass.report.page import Blobs, render
from torchglass.report.sources import source_files
from torchglass.report.timeline import trace_events
from torchglass.report.variants import Variants, id_of
from torchglass.rules.context import Context

Progress = Callable[[str, float], None]
"""A callback, which is given the present step and the fraction of the work that is done."""

_STYLES = ("base", "code", "graph", "frame", "parts", "tables", "panes", "measured")


class Report:
    """Builds the page of a run.

    `source` is a folder with files that the record lacks. Without `all_graphs`, drawing stops at a budget.
    """

    def __init__(
        self,
        processes: Sequence[Process],
        *,
        source: Path | None = None,
        all_graphs: bool = False,
        progress: Progress = lambda doing, done: None,
    ) -> None:
        self._blobs = Blobs()
        self._drawer = GraphDrawer(self._blobs, all_graphs)
        self._source = source
        self._progress = progress
        self._total = len(processes)
        self._titles: dict[str, str] = {}
        self._sources: dict[str, str] = {}
        self._processes: list[dict[str, Any]] = []
        progress("Reading", 0)
        self.diagnosis = diagnose(processes, self._add)

    @property
    def shortfall(self) -> str | None:
        """A sentence on what the report lacks, and how to get it."""
        undrawn = self._drawer.undrawn
        return f"{count(undrawn, 'graph')} shown as text only. {self._drawer.why_undrawn}" if undrawn else None

    def pieces(self) -> Iterator[str]:
        """Return the text of the page, in pieces."""
        programs = list(dict.fromkeys(each["program"] for each in self._processes if each["program"]))
        title = programs[0] if len(programs) == 1 else f"{len(self._processes)} processes" if programs else "run"
        data = {
            "title": title,
            "version": torchglass.__version__,
            "processes": self._processes,
            "titles": self._titles,
            "undrawn": self._drawer.why_undrawn if self._drawer.undrawn else None,
            "notes": [*self.diagnosis.notes, *filter(None, [self.shortfall])],
            **_verdict(self.diagnosis),
            "findings": findings.packed(self.diagnosis.findings, self._sources),
            "run_time": run_time.packed(self.diagnosis, self._sources),
            "tuned": run_time.of_tuning(self.diagnosis, self._sources),
        }
        return render(title, "report", _STYLES, data, self._blobs)

    def _add(self, process: Process, history: History) -> None:
        def advance(doing: str, share: float) -> None:
            whose = f" of {process.name}" if self._total > 1 else ""
            self._progress(doing + whose, (len(self._processes) + share) / self._total)

        advance("Packing the code", 0.2)
        self._titles |= history.titles
        self._sources |= history.shown_sources
        listings = Listings(process, history, self._blobs)
        variants = Variants(Context(history, process.text), listings, self._blobs)
        self._drawer.draw(listings.graphs, lambda share: advance("Drawing the graphs", 0.4 + 0.55 * share))
        configuration = [
            {"variant": id_of(compile), "component": event.component, "settings": event.settings}
            for compile in history.all_compiles
            for event in compile.of(events.Configured)
        ]
        model = {
            "functions": variants.functions,
            "variants": variants.entries,
            "files": source_files(process, history, variants.states, self._blobs, self._source),
            "timeline": self._blobs.add_json(trace_events(history)),
            "configuration": self._blobs.add_json(configuration),
        }
        self._processes.append(
            {
                "name": process.name,
                "rank": process.rank,
                "program": "notebook" if history.titles else history.start.program if history.start else "",
                "versions": history.start.versions if history.start else {},
                "frames": len(history.compiles),
                "compiled": history.compiled_frames,
                "exported": history.exported_graphs,
                "states": Counter(variant["state"] for variant in variants.entries if variant["label"]),
                "recompiles": sum(compile.recompiled is not None for compile in history.compiles.values()),
                "breaks": len({cut.place for compile in history.compiles.values() for cut in compile.breaks}),
                "seconds": sum(variant["seconds"] or 0 for variant in variants.entries),
                "model": self._blobs.add_json(model),
            }
        )


def _verdict(diagnosis: Diagnosis) -> dict[str, Any]:
    return {
        "verdict": diagnosis.verdict,
        "has_gaps": bool(diagnosis.gaps),
        "phases": list(diagnosis.phases.items()),
        "divergences": [
            {
                "function": divergence.function,
                "groups": [{"ranks": ranks, "name": name_ranks(ranks), "did": did} for ranks, did in divergence.groups],
            }
            for divergence in diagnosis.divergences
        ],
    }
