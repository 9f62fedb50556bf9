"""Reads from a live graph what its printed text leaves out: each node's module, and the calls that led to it."""

from __future__ import annotations

import sys
import traceback
from typing import NamedTuple

from torch import fx

from torchglass.dump import events
from torchglass.dynamo import resume_lines
from torchglass.formats.files import is_torch
from torchglass.formats.fx import parse_graphs
from torchglass.formats.stacks import Place, parse_stack

_LOGGERS = ("logging", "torch._logging", "torchglass.")


class Origin(NamedTuple):
    node: str
    module: str
    """Such as `L['self'].layers.0.norm`, or empty."""
    traceback: str


def origins_in(text: str) -> list[Origin]:
    """Read the origins of the graph whose record is being handled. On a cache hit PyTorch has none, only the text."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    reporter = next((frame for frame in frames if not frame.f_globals.get("__name__", "").startswith(_LOGGERS)), None)
    if reporter is None or not reporter.f_globals.get("__name__", "").startswith("torch."):
        return []
    printed = {name for graph in parse_graphs(text) for name in graph.nodes}
    graphs = [value.graph for value in reporter.f_locals.values() if issubclass(type(value), fx.GraphModule)]
    calls = [[node for node in graph.nodes if node.op.startswith("call")] for graph in graphs]
    matching = [nodes for nodes in calls if all(node.name in printed for node in nodes)]
    return [
        Origin(node.name, _module(node), resume_lines.in_text(node.stack_trace or ""))
        for node in max(matching, key=len, default=[])
    ]


def _module(node: fx.Node) -> str:
    modules = node.meta.get("nn_module_stack") or node.meta.get("fwd_nn_module_stack")
    return str(next(reversed(modules.values()))[0]) if modules else ""


def origins_event(artifact: events.Artifact, origins: list[Origin]) -> events.Origins:
    modules: dict[str, int] = {}
    tracebacks: dict[str, int] = {}
    runs: dict[str, tuple[int, ...]] = {}
    previous = None
    for node, module, calls in origins:
        origin = modules.setdefault(module, len(modules)), tracebacks.setdefault(calls, len(tracebacks))
        if origin != previous:
            runs[node] = previous = origin
    places: dict[Place, int] = {}
    stacks = tuple(
        tuple(places.setdefault(Place(at.file, at.line), len(places)) for at in stack if not is_torch(at.file))
        for stack in map(parse_stack, tracebacks)
    )
    return events.Origins(artifact.compile, artifact.file, tuple(modules), tuple(places), stacks, runs)
