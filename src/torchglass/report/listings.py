"""Packs the texts that a compile left for the page's panes: transformed code, bytecode, graphs and kernels."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Iterator
from typing import Any

from torchglass.dump import events, outcome, running, stages
from torchglass.dump.history import Compile, History
from torchglass.dump.processes import Process
from torchglass.dump.writer import digest
from torchglass.report import contents
from torchglass.report.drawing_budget import RecordedGraph
from torchglass.report.modules import path_of
from torchglass.report.page import Blobs, Packer

_TITLES = {
    stages.CAPTURED: "Captured graph",
    stages.BEFORE_PRE_GRAD: "Before pre-grad passes",
    stages.AFTER_PRE_GRAD: "After pre-grad passes",
    stages.JOINT: "Joint graph",
    stages.FORWARD: "Forward graph",
    stages.BACKWARD: "Backward graph",
    stages.BEFORE_JOINT: "Before joint passes",
    stages.AFTER_JOINT: "After joint passes",
    stages.BEFORE_POST_GRAD: "Before post-grad passes",
    stages.AFTER_POST_GRAD: "Post-grad graph",
    stages.KERNEL: "Kernels",
}
_KEYS = {stages.CAPTURED: "captured", stages.AFTER_POST_GRAD: "post-grad", stages.KERNEL: "kernels"}
_ORDER = {stage: position for position, stage in enumerate(stages.STAGES)}
_EDITED = "This file was edited after it was recorded, so it is not what PyTorch made, and its links may be wrong."
_DROPPED = "Dynamo dropped this graph and started over."

Entry = dict[str, Any]


class Listings:
    """Packs the listings of one process, and collects the graphs among them for drawing."""

    def __init__(self, process: Process, history: History, blobs: Blobs) -> None:
        self.graphs: list[RecordedGraph] = []
        self._process = process
        self._history = history
        self._blobs = blobs

    def of(self, compile: Compile) -> list[Entry]:
        """Return them in pipeline order. Each has a key that is unique in the compile, and the same in one like it."""
        entries = [*self._code(compile), *self._artifacts(compile)]
        repeats: Counter[str] = Counter()
        for entry in entries:
            repeats[entry["key"]] += 1
            if (number := repeats[entry["key"]]) > 1:
                entry.update(key=f"{entry['key']}-{number}", title=f"{entry['title']} ({number})")
        return entries

    def _generated(self, file: str) -> str:
        """Return the name under which a file has the text that was generated, since the user may have edited it."""
        edit = self._history.edited.get(file)
        return edit.generated if edit else file

    def _body(self, artifact: events.Artifact) -> str:
        return _after_header(self._process.text(self._generated(artifact.file)) or "", artifact.header_lines)

    def _text(self, file: str, pack: Packer, header_lines: int = 0) -> Entry:
        name = self._generated(file)
        if (text := self._process.text(name)) is None:
            return {"file": name, "text": None, "warning": f"{name} is no longer in the dump."}
        recorded = self._history.checksums.get(name)
        warning = _EDITED if recorded and recorded != digest(text) else None
        fields = self._blobs.add_with(pack, _after_header(text, header_lines))
        return {"file": None if self._process.is_log else name, "skip": header_lines, "warning": warning, **fields}

    def _code(self, compile: Compile) -> Iterator[Entry]:
        if made := compile.transformed:
            entry = {"key": "transformed", "title": "Transformed code", "kind": "transformed"}
            entry |= self._text(made.file, contents.of_transformed_code)
            yield {**entry, "lines": made.lines, "unverified": made.unverified}
        for code in compile.of(events.Bytecode)[-1:]:
            for key, title, text in (
                ("bytecode", "Transformed bytecode", code.transformed),
                ("original-bytecode", "Original bytecode", code.original),
            ):
                fields = self._blobs.add_with(contents.of_bytecode, text)
                yield {"key": key, "title": title, "kind": "bytecode", **fields}

    def _artifacts(self, compile: Compile) -> list[Entry]:
        origins = {event.file: event for event in compile.of(events.Origins)}
        tracked = _provenance(compile)
        ranked: list[tuple[tuple[object, ...], Entry]] = []
        captured: dict[str, RecordedGraph] = {}
        for artifact in compile.artifacts:
            stage = stages.BY_NAME.get(artifact.stage) or stages.Stage(artifact.stage, artifact.stage, ())
            entry = self._artifact(artifact, stage, running.direction(artifact, compile.artifacts))
            if stage is stages.CAPTURED and compile.is_export:
                entry.update(title="Exported graph", meaning=stages.EXPORTED_MEANING)
            if dropped := was_dropped(artifact, compile):
                entry["warning"] = entry["warning"] or _DROPPED
            if event := origins.get(artifact.file):
                entry["origins"] = self._blobs.add_json(_origins(event))
            if provenance := tracked.get(artifact.file):
                entry["provenance"] = self._blobs.add_json(contents.of_provenance(provenance))
            if stage is not stages.KERNEL and entry["text"] is not None:
                parent = None if stage is stages.CAPTURED else captured.get(artifact.graph)
                read = functools.partial(self._body, artifact)
                self.graphs.append(RecordedGraph(entry, read, stage.name, event, parent, outcome.was_replayed(compile)))
                if stage is stages.CAPTURED:
                    captured[artifact.graph] = self.graphs[-1]
            late = stage in stages.PER_DIRECTION and entry["backward"]
            ranked.append(((dropped, late, _ORDER.get(stage, len(_ORDER))), entry))
        return [entry for _, entry in sorted(ranked, key=lambda pair: pair[0])]

    def _artifact(self, artifact: events.Artifact, stage: stages.Stage, direction: str | None) -> Entry:
        key = _KEYS.get(stage) or stage.name.lower().removesuffix("_graph").replace("_", "-")
        title = title_of(stage.name)
        if stage in stages.PER_DIRECTION and direction == "backward":
            key, title = f"{key}-backward", f"{title}, backward"
        pack = contents.of_wrapper if stage is stages.KERNEL else contents.of_graph
        return {
            "key": key,
            "title": title,
            "meaning": stage.meaning,
            "kind": "kernel" if stage is stages.KERNEL else "graph",
            "graph": artifact.graph,
            # A node keeps its name from the captured graph up to AOTAutograd, and from there on.
            "level": "torch" if stage.option == "captured" else "aten",
            "backward": direction == "backward",
            **self._text(artifact.file, pack, artifact.header_lines),
        }


def title_of(stage: str) -> str:
    """Return what the page calls a stage."""
    known = stages.BY_NAME.get(stage)
    return (known and _TITLES.get(known)) or stage[:1].upper() + stage[1:].replace("_", " ")


def was_dropped(artifact: events.Artifact, compile: Compile) -> bool:
    return compile.transformed is not None and artifact.graph not in compile.transformed.graphs


def _after_header(text: str, header_lines: int) -> str:
    return text.split("\n", max(header_lines, 0))[-1]


def _origins(event: events.Origins) -> dict[str, object]:
    modules = [".".join(path_of(module)) for module in event.modules]
    return {"modules": modules, "places": event.places, "stacks": event.stacks, "runs": event.runs}


def _provenance(compile: Compile) -> dict[str, events.Provenance]:
    """Return what Inductor tracked, by the file of the kernels that it is about."""
    tracked, latest = {}, None
    for event in compile.record:
        if isinstance(event, events.Artifact) and event.stage == stages.KERNEL.name:
            latest = event.file
        elif isinstance(event, events.Provenance) and latest and event.kernels:
            tracked[latest] = event
    return tracked
