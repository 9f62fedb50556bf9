"""Maps each line of the code that FX writes for a graph to the lines of the program that it computes."""

from __future__ import annotations

import re
from typing import NamedTuple

from torch import fx

from torchglass.dynamo.resume_lines import true_stack
from torchglass.formats.stacks import Place, nearest_of_user, parse_stack

Share = tuple[Place, ...]
"""The lines among which a time is divided. A line is there once for each of its operations."""
NOWHERE = Place("", 0)
"""Takes the time of a kernel whose lines are not known."""

_ASSIGNED = re.compile(r"\s*(\w+)(?:: .*?)? = ")
_IN_KERNEL_NAMES = {
    "truediv": "div",
    "itruediv": "div",
    "iadd": "add",
    "imul": "mul",
    "isub": "sub",
    "float": "to_copy",
    "to": "to_copy",
    "cross_entropy": "nll_loss",
}


class Operation(NamedTuple):
    """A node of the captured graph."""

    name: str
    word: str
    """What a kernel's name would call it."""
    traceback: str


def operations_of(module: fx.GraphModule) -> list[Operation]:
    def word(node: fx.Node) -> str:
        name = str(getattr(node.target, "__name__", node.target)).partition(".")[0].strip("_")
        return _IN_KERNEL_NAMES.get(name, name)

    return [
        Operation(node.name, word(node), node.stack_trace or "")
        for node in module.graph.nodes
        if node.op.startswith("call")
    ]


def share_of(*tracebacks: str | None) -> Share:
    places = (nearest_of_user(true_stack(parse_stack(traceback or ""))) for traceback in tracebacks)
    return tuple(Place(place.file, place.line) for place in places if place)


def of_fx_code(module: fx.GraphModule) -> dict[int, Share]:
    nodes = {node.name: node for node in module.graph.nodes if node.op.startswith("call")}
    matches = enumerate(map(_ASSIGNED.match, module.code.split("\n")), 1)
    lines = {row: share_of(nodes[match[1]].stack_trace) for row, match in matches if match and match[1] in nodes}
    for row, text in enumerate(module.code.split("\n"), 1):  # An assignment to an item has its name at the end.
        if row not in lines and (name := re.search(r";\s+(setitem\w*) = ", text)) and name[1] in nodes:
            lines[row] = share_of(nodes[name[1]].stack_trace)
    return lines
