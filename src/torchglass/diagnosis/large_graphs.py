"""Graphs that are large because Dynamo unrolled a loop."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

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
_FEWEST_IN_LAYERS = 1000
"""The lines of any deep model come round often. With fewer operations than this, that is no fault."""
_LAYER = re.compile(r"^ +(\w+)_parameters_\w+ = ", re.MULTILINE)
_ORIGIN = re.compile(r"^ *# File: (.+?):(\d{1,9})(?: in (\S+?))?, code: (.*)$", re.MULTILINE)
_OPERATION = re.compile(r"^ +\w+(?:: \".*?\")? = (?!None$)", re.MULTILINE)
_FIX = (
    "Dynamo unrolls Python loops. Put the loop's body in a function, compile that, and loop outside it; "
    "or replace the loop with tensor operations"
)
_FIX_FOR_LAYERS = (
    "Dynamo unrolls the layers. Call .compile() on each repeated block, not on the model: equal blocks share one graph"
)


class _Loop(NamedTuple):
    compile: Compile
    top: Place
    """The line that makes most operations."""
    lines: int
    made: int
    total: int
    is_over_layers: bool
    """Whether each round has parameters of its own."""


def findings(history: History, text_of: Callable[[str], str | None]) -> Iterator[Finding]:
    by_line: dict[Place, list[_Loop]] = {}
    for compile in history.compiles.values():
        captured = [each for each in compile.artifacts if each.stage == stages.CAPTURED.name]
        is_large = captured and scene.metric(compile, "graph_op_count") >= FEWEST_OPERATIONS
        if is_large and (loop := _loop(compile, text_of(captured[-1].file) or "")):
            by_line.setdefault(loop.top, []).append(loop)
    for line, loops in by_line.items():
        loop = max(loops, key=lambda each: each.made)
        name = scene.name_of(history, loop.compile)
        place = nearest_of_user((*scene.callers(loop.compile), line)) or line
        who = "this line" if place == line else str(line)
        who += f" and {loop.lines - 1} more in the same loop make" if loop.lines > 1 else " makes"
        yield found(
            "large_graph",
            place,
            scene.name_at(line) or name,
            f"{who} {loop.made} of the {loop.total} operations in the graph of {name}",
            _FIX_FOR_LAYERS if loop.is_over_layers else _FIX,
            cause=line.code,
            compiles=[each.compile for each in loops],
            count=loop.made,
            seconds=sum((scene.seconds([each.compile]) or 0) * each.made / each.total for each in loops),
        )


def _loop(compile: Compile, graph: str) -> _Loop | None:
    operations, rounds = _by_line(graph)
    total = operations.total()
    looped = [line for line, made in operations.items() if rounds[line] >= _FEWEST_ROUNDS or 2 * made > total]
    made = sum(operations[line] for line in looped)
    if total < FEWEST_OPERATIONS or 2 * made <= total:
        return None
    top = max(looped, key=lambda line: (not is_library(line.file), operations[line]))
    layers = len(set(_LAYER.findall(graph)))
    is_over_layers = layers >= _FEWEST_ROUNDS and 4 * layers >= rounds[top]
    if is_over_layers and total < _FEWEST_IN_LAYERS and 2 * operations[top] <= total:
        return None
    return _Loop(compile, top, len(looped), made, total, is_over_layers)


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
