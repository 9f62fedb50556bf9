"""Finds the graphs that are large because Dynamo unrolled a loop."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from torchglass.diagnosis.detectors import blocks
from torchglass.diagnosis.findings import Finding, finding_for
from torchglass.dump import stages
from torchglass.dump.events import Origins, Place, Stack
from torchglass.dump.history import Compile
from torchglass.formats.files import is_library
from torchglass.formats.fx import PrintedNode, parse_graphs
from torchglass.formats.fx_spelling import owner_of
from torchglass.formats.resumes import original_name
from torchglass.formats.stacks import absolute, nearest_of_user
from torchglass.rules.context import Context
from torchglass.rules.large_graph import Loop

FEWEST_OPERATIONS = 100
"""In a graph that counts as large."""
_FEWEST_ROUNDS = 32
"""How often a line must come round to count as part of an unrolled loop, unless it makes half the graph alone."""
_FEWEST_IN_LAYERS = 1000
"""The lines of any deep model come round often. With fewer operations than this, that is no fault."""


def findings(context: Context) -> Iterator[Finding]:
    by_line: dict[Place, list[Loop]] = {}
    for compile in context.history.compiles.values():
        captured = [each for each in compile.artifacts if each.stage == stages.CAPTURED.name]
        is_large = captured and compile.metric("graph_op_count") >= FEWEST_OPERATIONS
        if (
            is_large
            and (loop := _loop(compile, context.text_of(captured[-1].file) or ""))
            and not _is_an_optimizers(loop)
        ):
            by_line.setdefault(loop.top, []).append(loop)
    for line, loops in by_line.items():
        loop = max(loops, key=lambda each: each.made)
        name = context.history.name_of(loop.compile)
        place = nearest_of_user((*loop.compile.callers, line)) or line
        who = "this line" if place == line else str(line)
        who += f" and {loop.lines - 1} more in the same loop make" if loop.lines > 1 else " makes"
        yield finding_for(
            context,
            context.advise("large_graph", loop._replace(calls=_calls_to(loop))),
            place,
            original_name(line.function) or name,
            f"{who} {loop.made} of the {loop.total} operations in the graph of {name}",
            cause=line.code,
            compiles=[each.compile for each in loops],
            count=loop.made,
            seconds=sum((each.compile.seconds or 0) * each.made / each.total for each in loops),
            details=blocks.saving(context, loop.compile),
            related=[(line, "makes the most operations")],
        )


def _loop(compile: Compile, graph: str) -> Loop | None:
    nodes = [node for each in parse_graphs(graph) for node in each.nodes.values()]
    operations, rounds = _by_line(nodes)
    total = operations.total()
    looped = [line for line, made in operations.items() if rounds[line] >= _FEWEST_ROUNDS or 2 * made > total]
    made = sum(operations[line] for line in looped)
    if total < FEWEST_OPERATIONS or 2 * made <= total:
        return None
    top = max(looped, key=lambda line: (not is_library(line.file), operations[line]))
    layers = len({tuple(owned[0]) for node in nodes if node.op == "placeholder" and (owned := owner_of(node.target))})
    is_over_layers = layers >= _FEWEST_ROUNDS and 4 * layers >= rounds[top]
    if is_over_layers and total < _FEWEST_IN_LAYERS and 2 * operations[top] <= total:
        return None
    return Loop(compile, top, len(looped), made, total, is_over_layers)


def _calls_to(loop: Loop) -> Stack:
    stacks = (
        tuple(each.places[n] for n in stack)
        for each in loop.compile.of(Origins)[:1]
        for stack in each.stacks
        if all(0 <= n < len(each.places) for n in stack)
    )
    return next((stack for stack in stacks if stack and str(stack[-1]) == str(loop.top)), ())


def _is_an_optimizers(loop: Loop) -> bool:
    """PyTorch's own loop over the parameters is not the user's to rewrite, and compiling it is the point."""
    return "/torch/optim/" in loop.top.file


def _by_line(nodes: list[PrintedNode]) -> tuple[Counter[Place], Counter[Place]]:
    """Count, for each line, its operations and the number of separate times that it comes up."""
    operations: Counter[Place] = Counter()
    rounds: Counter[Place] = Counter()
    for origin, made in Counter(node.origin for node in nodes if node.op != "placeholder").items():
        if origin:
            place = Place(absolute(origin.file), origin.line, origin.function, origin.code.strip())
            operations[place] += made
            rounds[place] += 1
    return operations, rounds
