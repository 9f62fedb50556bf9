"""One compiled variant of a frame, with the files that stand in for its code."""

from __future__ import annotations

import functools
from pathlib import Path
from types import CodeType
from typing import TypeVar

from torchglass.dump import stages
from torchglass.dynamo import cache, live
from torchglass.dynamo.frames import graphs_called
from torchglass.recording import fx_text
from torchglass.recording.sources import SourceFile
from torchglass.stepping import entry_hooks
from torchglass.stepping.frames import SwappedFrame
from torchglass.stepping.graphs import SwappedGraph
from torchglass.stepping.swapped_file import SwappedFile
from torchglass.stepping.traced_scopes import Trace
from torchglass.stepping.wrappers import SwappedWrapper

_Target = TypeVar("_Target", live.Graph, live.Wrapper)


class Variant:
    def __init__(
        self, entry: cache.Entry, override: entry_hooks.CacheOverride, file: SourceFile | None, trace: Trace | None
    ) -> None:
        """`file` is None if the variant was not recorded, and `trace` if its variables were not."""
        self.trace = trace
        self.entry = entry
        self.override = override
        self.file = file
        self.frame = SwappedFrame(file, entry, override) if file else None
        self.own_code = cache.hashable(entry.code)
        self._artifacts: dict[Path, tuple[list[int], SwappedFile]] = {}
        self.find_artifacts()

    @property
    def code(self) -> CodeType:
        return self.frame.code if self.frame and self.frame.code else self.own_code

    @property
    def swapped_files(self) -> list[SwappedFile]:
        return [*filter(None, [self.frame]), *(swapped for _, swapped in self._artifacts.values())]

    def find_artifacts(self) -> None:
        """Pair each graph's and kernel's file with the code that it shows. A backward's appears at its first use."""
        if self.file is None:
            return
        called = graphs_called(self.entry.code, self.entry.globals, self.file.aliases)
        artifacts_of = functools.cache(lambda graph: live.artifacts_of(called.get(graph)))
        fingerprint = functools.cache(fx_text.fingerprint)
        files = list(self.file.about.artifacts)
        shown = [
            (file.event.graph, file.event.origin or fx_text.fingerprint_of_text(file.generated.text)) for file in files
        ]
        for number, (file, (graph, code)) in enumerate(zip(files, shown, strict=True)):
            twins = shown[:number].count(shown[number]), shown.count(shown[number])
            if file.event.stage == stages.KERNEL.name:
                wrappers = _share(artifacts_of(graph).wrappers_from(file.event.origin), *twins)
                self._keep([id(each.globals) for each in wrappers], SwappedWrapper(file, wrappers))
            else:
                graphs = _share([each for each in artifacts_of(graph).graphs if fingerprint(each) == code], *twins)
                self._keep(list(map(hash, graphs)), SwappedGraph(file, graphs, self.trace))

    def _keep(self, targets: list[int], swapped: SwappedFile) -> None:
        """Unless the one for the same file has the same targets."""
        before = self._artifacts.get(swapped.path)
        if before is None or before[0] != targets:
            if before:
                before[1].close()
            self._artifacts[swapped.path] = targets, swapped


def _share(targets: list[_Target], position: int, files: int) -> list[_Target]:
    """Where a backend has split a graph into equal pieces, several files show the same code. Each gets one piece."""
    routes = list(dict.fromkeys(target.route for target in targets))
    return targets if files == 1 else [target for target in targets if routes.index(target.route) == position]
