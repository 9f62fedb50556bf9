"""Runs a graph's file in place of the function that FX generated."""

from __future__ import annotations

import ast
import contextlib
import itertools
from collections.abc import Iterator, Mapping, Sequence

from torchglass.dump import stages
from torchglass.dump.edits import Unusable
from torchglass.dump.events import Stack
from torchglass.dynamo import live
from torchglass.formats import fx_inputs, fx_syntax, fx_wrapping
from torchglass.formats.stacks import parse_stack
from torchglass.recording.artifacts import ArtifactFile
from torchglass.stepping.revisions import Revision, overlaid
from torchglass.stepping.swapped_file import SwappedFile, exchange
from torchglass.stepping.traced_scopes import Binding, Built, Computed, NodeKey, Trace

_ROLES = {stages.CAPTURED.name: "captured graph", stages.FORWARD.name: "forward", stages.BACKWARD.name: "backward"}


class SwappedGraph(SwappedFile):
    def __init__(self, file: ArtifactFile, graphs: Sequence[live.Graph], trace: Trace | None) -> None:
        """`graphs` have the file's fingerprint. A backward has two: the one that runs is a copy."""
        super().__init__(file.generated, _ROLES.get(file.event.stage, "graph"))
        self.is_captured = file.event.stage == stages.CAPTURED.name
        self.nodes: dict[int, list[NodeKey]] = {}
        """For a line, the captured nodes that it is, or was made from. It is filled with `origins`."""
        self._graphs = graphs
        self._trace = trace
        self._spans: dict[fx_syntax.Path, range] = {}

    def part_at(self, row: int) -> fx_syntax.Path | None:
        return next((path for path, rows in self._spans.items() if row in rows), None)

    def _load(self, revision: Revision, undo: contextlib.ExitStack) -> None:
        if not self._graphs:
            raise Unusable("the backend no longer holds this graph")
        shown = fx_syntax.forwards(revision.tree)
        self._spans = {path: range(each.node.lineno, (each.node.end_lineno or 0) + 1) for path, each in shown.items()}
        wrapped = (rows for rows, _ in fx_wrapping.statements(revision.text) if len(rows) > 1)
        self.first_lines = {row: rows.start for rows in wrapped for row in rows}
        for forward in shown.values():
            fx_syntax.count_as_one_line(forward.node, self.first_lines, revision.text)
        for path, forward in shown.items() if self.is_captured and self._trace else ():
            fx_syntax.release_later(forward.node, _last_seen(self._trace, path))
        for graph in self._graphs:
            for path, part in graph.parts():
                function, running = part.function(), fx_syntax.Forward.of(fx_inputs.tidied(part.source()))
                if path not in shown or shown[path].parameters != running.parameters:
                    raise Unusable(f"it must keep its {'.'.join([*path, 'forward'])}, with the same parameters")
                scope = function.__globals__
                undo.enter_context(overlaid(scope, revision.define(scope, revision.additions)))
                exchange(function, shown[path].called_like(running, revision.filename), undo)

    def _trace_back(self, revision: Revision) -> Mapping[int, Sequence[Stack]]:
        """Read the calls from the graph itself, since the file's comments name only the innermost."""
        shown, origins, self.nodes = fx_syntax.forwards(revision.tree), {}, {}
        for path, part in self._graphs[0].parts():
            tracebacks, ancestors = part.tracebacks(), part.ancestors()
            for statement in shown[path].node.body:
                name = "output" if isinstance(statement, ast.Return) else fx_syntax.computed_by(statement)
                if traceback := tracebacks.get(name):
                    origins[statement.lineno] = [parse_stack(traceback)]
                if name and (self.is_captured or name in ancestors):
                    self.nodes[statement.lineno] = [(path, name)] if self.is_captured else [((), ancestors[name])]
        return origins


def _last_seen(trace: Trace | None, path: fx_syntax.Path) -> dict[str, str]:
    """Return, for each value that a variable of the program's holds, the last node at which one does."""

    def held(binding: Binding) -> Iterator[str]:
        if isinstance(binding, Computed) and binding.key and binding.key[0] == path:
            yield fx_inputs.short_name(binding.key[1])
        elif isinstance(binding, Built):
            yield from (name for item in binding.items for name in held(item))

    return {
        name: node
        for (part, node), moment in (trace.moments.items() if trace else ())
        if part == path
        for binding in itertools.chain(moment.pending.values(), *(scope.names.values() for scope in moment.scopes))
        for name in held(binding)
    }
