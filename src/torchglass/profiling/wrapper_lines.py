"""Maps each kernel call in one of Inductor's wrappers to the lines of the program that it computes."""

from __future__ import annotations

import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping

from torchglass.dump.source_files import source_of
from torchglass.formats.files import is_standard
from torchglass.formats.fx import FileComment, PrintedNode, parse_graphs
from torchglass.formats.stacks import parse_stack
from torchglass.formats.wrappers import KernelCall, direction, kernel_words, parse_wrapper
from torchglass.profiling.graph_lines import NOWHERE, Operation, Share, share_of

_Rounds = defaultdict[str, list[list[int]]]
_FUSED_LAYER = re.compile(r"\.[_q](conv|linear)\w*_pointwise")
_VIEWS = frozenset(
    ("view", "reshape", "expand", "squeeze", "unsqueeze", "t", "transpose", "permute", "getitem", "split", "chunk")
)
"""These only change how a kernel indexes, so they get its time only if it does nothing but copy."""


def of_wrapper(file: str, operations: list[Operation], post_grad: str) -> dict[int, Share]:
    """`post_grad` is the text of the graph that the wrapper was made from, or empty."""
    text = source_of(file)
    calls, is_backward = parse_wrapper(text).calls, direction(text) == "backward"
    position = {operation.name: number for number, operation in enumerate(operations)}
    nodes = next((graph.nodes for graph in parse_graphs(post_grad if is_backward else "")), {})
    forward = _rounds_by_line(operations if is_backward else [])
    derivatives = _derivatives(calls, nodes, forward)

    def origins_of(name: str) -> Iterable[int]:
        """A backward's comments name its own nodes, and the captured graph's only where it computes those again."""
        if node := nodes.get(name):
            return itertools.chain(*forward[node.origin.code.strip()]) if node.origin else ()
        return [position[name]] if name in position else ()

    def named_by(call: KernelCall) -> list[int]:
        if call.kernel:
            return list(dict.fromkeys(number for name in call.sources for number in origins_of(name)))
        numbers = [position[name] for name in call.sources if name in position]
        # An operator of PyTorch's runs alone. Its comment also lists what made its operands, and ends with itself.
        if call.line in derivatives:
            return derivatives[call.line]
        return [max(numbers)] if numbers and (not is_backward or call.sources[-1] in position) else []

    # A graph without any line of the user's, such as an optimizer's step, counts for the line that called it.
    unplaced = (NOWHERE,) if not operations or any(share_of(each.traceback) for each in operations) else ()
    named, lines = _with_fused_layers(calls, list(map(named_by, calls)), operations), {}
    for index, call in enumerate(calls):
        numbers = named[index] or _by_name(call, operations, named[:index], named[index + 1 :])
        computing = [number for number in numbers if operations[number].word not in _VIEWS]
        if computing or "_clone_" not in kernel_words(call.name):
            numbers = computing
        lines[call.line] = share_of(*(operations[number].traceback for number in numbers)) or unplaced
    return lines


def _with_fused_layers(calls: list[KernelCall], named: list[list[int]], operations: list[Operation]) -> list[list[int]]:
    """oneDNN runs a layer and its activation as one operator, whose comment names only the activation."""
    claimed, found = set(itertools.chain(*named)), []
    for call, numbers in zip(calls, named, strict=True):
        fused = _FUSED_LAYER.search(call.name)
        if fused and numbers and not operations[numbers[0]].word.startswith(fused[1]):
            earlier = (each for each in reversed(range(numbers[0])) if each not in claimed)
            numbers = [each for each in earlier if operations[each].word.startswith(fused[1])][:1]
            claimed.update(numbers)
        found.append(numbers)
    return found


def _derivatives(calls: list[KernelCall], nodes: Mapping[str, PrintedNode], forward: _Rounds) -> dict[int, list[int]]:
    """For the line of each of PyTorch's operators in a backward, find the operations that it differentiates."""
    rounds: defaultdict[str, dict[FileComment, list[int]]] = defaultdict(dict)
    for call in calls:
        node = nodes.get(call.sources[-1]) if call.sources and not call.kernel else None
        if node and (origin := node.origin) and origin.code:
            # A graph from Inductor's cache has the files and line numbers of its first compile, so lines go by text.
            rounds[origin.code.strip()].setdefault(origin, []).append(call.line)
    found: dict[int, list[int]] = {}
    for code, backward in rounds.items():
        theirs = forward[code]
        # A line that ran several times is differentiated as often, last round first.
        if len(theirs) != len(backward):
            theirs = [list(itertools.chain(*theirs))] * len(backward)
        for origin, numbers in zip(sorted(backward, key=lambda each: -each.printed_on), theirs, strict=True):
            found.update(dict.fromkeys(backward[origin], numbers))
    return found


def _rounds_by_line(operations: list[Operation]) -> _Rounds:
    """Group the operations by the line that FX prints for them. Releases differ in whether that can be PyTorch's."""
    rounds = defaultdict(list)
    for traceback, run in itertools.groupby(range(len(operations)), lambda number: operations[number].traceback):
        stack, numbers = parse_stack(traceback), list(run)
        printed = (*stack[-1:], *[place for place in stack if not is_standard(place.file)][-1:])
        for code in {place.code for place in printed}:
            rounds[code].append(numbers)
    return rounds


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
