"""Maps each line of the code that a graph runs as, FX's or Inductor's, to the lines of the program that it computes."""

from __future__ import annotations

import re
from typing import NamedTuple

from torch import fx

from torchglass.dump.source_files import source_of
from torchglass.dynamo.resume_lines import true_stack
from torchglass.formats.stacks import Place, nearest_of_user, parse_stack
from torchglass.formats.wrappers import KernelCall, kernel_words, parse_wrapper

Share = tuple[Place, ...]
"""The lines among which a time is divided. A line is there once for each of its operations."""

_ASSIGNED = re.compile(r"\s*(\w+)(?:: .*?)? = ")
_IN_KERNEL_NAMES = {
    "truediv": "div",
    "itruediv": "div",
    "iadd": "add",
    "imul": "mul",
    "isub": "sub",
    "float": "to_copy",
    "to": "to_copy",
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


def of_wrapper(file: str, operations: list[Operation]) -> dict[int, Share]:
    """Map the calls in one of Inductor's wrappers. Their comments name the nodes, except those of C++ kernels."""
    calls = parse_wrapper(source_of(file)).calls
    position = {operation.name: number for number, operation in enumerate(operations)}
    named = [[position[name] for name in call.sources if name in position] for call in calls]
    lines = {}
    for index, call in enumerate(calls):
        numbers = named[index] or _by_name(call, operations, named[:index], named[index + 1 :])
        lines[call.line] = share_of(*(operations[number].traceback for number in numbers))
    return lines


def _by_name(
    call: KernelCall, operations: list[Operation], before: list[list[int]], after: list[list[int]]
) -> list[int]:
    """Find the operations that a kernel's name mentions, first among those between its neighbours' operations."""
    words = kernel_words(call.name)
    fitting = [number for number, operation in enumerate(operations) if f"_{operation.word}_" in words]
    previous, following = next(filter(None, reversed(before)), None), next(filter(None, after), None)
    # A backward takes the operations in the opposite order.
    ends = [max(each) for each in (*before, *after) if each]
    start, end = (len(operations), -1) if ends and ends[0] > ends[-1] else (-1, len(operations))
    low, high = sorted((max(previous) if previous else start, max(following) if following else end))
    return [number for number in fitting if low <= number <= high] or fitting
