"""Graphs that are large because Dynamo unrolled a loop."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator

from torchglass.diagnosis import scene
from torchglass.diagnosis.findings import Finding, found
from torchglass.dump import stages
from torchglass.dump.events import Place
from torchglass.dump.history import Compile, History
from torchglass.dump.places import is_library, nearest_of_user
from torchglass.dump.trace import absolute

FEWEST_OPERATIONS = 100
"""In a graph that counts as large."""
_FEWEST_ROUNDS = 32
"""How often a line must come round to count as part of an unrolled loop, unless it makes half the graph alone."""
_ORIGIN = re.compile(r"^ *# File: (.+?):(\d{1,9})(?: in (\S+?))?, code: (.*)$", re.MULTILINE)
_OPERATION = re.compile(r"^ +\w+(?:: \".*?\")? = (?!None$)", re.MULTILINE)
_FIX = (
    "Dynamo unrolls Python loops. Put the loop's body in a function, compile that, and loop outside it; "
    "or replace the loop with tensor operations"
)


def findings(history: History, text_of: Callable[[str], str | None]) -> Iterator[Finding]:
    by_line: dict[Place, list[tuple[Compile, int, int, int]]] = {}
    for compile in history.compiles.values():
        captured = [each for each in compile.artifacts if each.stage == stages.CAPTURED.name]
        if captured and scene.metric(compile, "graph_op_count") >= FEWEST_OPERATIONS:
            operations, rounds = _by_line(text_of(captured[-1].file) or "")
            total = operations.total()
            looped = [line for line, made in operations.items() if rounds[line] >= _FEWEST_ROUNDS or 2 * made > total]
            if total >= FEWEST_OPERATIONS and 2 * (made := sum(operations[line] for line in looped)) > total:
                top = max(looped, key=lambda line: (not is_library(line.file), operations[line]))
                by_line.setdefault(top, []).append((compile, made, total, len(looped)))
    for line, graphs in by_line.items():
        compile, made, total, lines = max(graphs, key=lambda graph: graph[1])
        place = nearest_of_user((*scene.callers(compile), line)) or line
        who = "this line" if place == line else str(line)
        who += f" and {lines - 1} more in the same loop make" if lines > 1 else " makes"
        yield found(
            "large_graph",
            place,
            scene.name_at(line) or scene.name_of(history, compile),
            f"{who} {made} of the {total} operations in the graph of {scene.name_of(history, compile)}",
            _FIX,
            cause=line.code,
            compiles=[graph[0] for graph in graphs],
            count=made,
            seconds=sum((scene.seconds([each]) or 0) * part / whole for each, part, whole, _ in graphs),
        )


def _by_line(graph: str) -> tuple[Counter[Place], Counter[Place]]:
    """For each line, its operations and the number of separate times that it comes up."""
    operations: Counter[Place] = Counter()
    rounds: Counter[Place] = Counter()
    parts = _ORIGIN.split(graph)
    for file, line, function, code, text in zip(*(parts[start::5] for start in range(1, 6)), strict=True):
        place = Place(absolute(file), int(line), function or "", code.strip())
        operations[place] += len(_OPERATION.findall(text))
        rounds[place] += 1
    return operations, rounds
