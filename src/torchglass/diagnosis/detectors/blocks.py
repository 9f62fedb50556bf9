"""Estimates what compiling one of a model's repeated blocks would save, in place of compiling all of them."""

from __future__ import annotations

import re
from collections import Counter

from torchglass.dump import events, stages
from torchglass.dump.history import Compile
from torchglass.dump.text import duration
from torchglass.formats.fx import parse_graphs
from torchglass.formats.sources import plain_path
from torchglass.rules.context import Context

_FEWEST_BLOCKS = 4
_BLOCK = re.compile(r"(.*?)\[(\d+)\]")


def saving(context: Context, compile: Compile) -> list[str]:
    """Return a sentence with the estimate, if equal blocks make most of the graph."""
    operations, total = _operations_by_block(context, compile)
    alike = Counter((parent, made) for (parent, _), made in operations.items())
    (parent, made), blocks = max(alike.items(), key=lambda each: each[0][1] * (each[1] - 1), default=(("", 0), 0))
    if blocks < _FEWEST_BLOCKS or 2 * made * blocks < total or not compile.seconds:
        return []
    saved = compile.seconds * made * (blocks - 1) / total
    return [
        f"{blocks} equal blocks of {parent} make {made * blocks} of the {total} operations. At that rate, "
        "calling .compile() on each "
        f"block instead of the model would save about {duration(saved)} of {duration(compile.seconds)}"
    ]


def _operations_by_block(context: Context, compile: Compile) -> tuple[Counter[tuple[str, ...]], int]:
    captured = {each.file for each in compile.artifacts if each.stage == stages.CAPTURED.name}
    operations: Counter[tuple[str, ...]] = Counter()
    total, module = 0, ""
    for origins in [each for each in compile.of(events.Origins) if each.file in captured][-1:]:
        nodes = (node for graph in parse_graphs(context.text_of(origins.file) or "") for node in graph.nodes.values())
        for node in (node for node in nodes if node.op.startswith("call")):
            if node.name in origins.runs:
                module = "".join(
                    origins.modules[index] for index in origins.runs[node.name][:1] if 0 <= index < len(origins.modules)
                )
            total += 1
            if block := _BLOCK.match(plain_path(module)):
                operations[re.sub(r"^fn\b", "self", block[1]), block[2]] += 1
    return operations, total
