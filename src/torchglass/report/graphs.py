"""Holds a graph as the viewer takes it, and writes it as DOT or SVG."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass

from torchglass.dump.text import one_line
from torchglass.report import graphviz
from torchglass.report.nesting import Group, nest
from torchglass.report.nodes import Node

__all__ = ["Graph", "Node", "to_dot", "to_svg"]

_FILLS = {"input": "#e3efff", "constant": "#f1f2f4", "output": "#dff5e9", "operator": "#f1e8ff", "call": "#ffffff"}


@dataclass(frozen=True)
class Graph:
    title: str
    nodes: tuple[Node, ...]
    """In the order of the code."""
    code: str = ""
    note: str = ""


def to_dot(graph: Graph) -> str:
    numbers = {node.name: number for number, node in enumerate(graph.nodes)}
    lines = [
        "digraph graph_ {",
        f'  graph [label={_quoted(graph.title)}, labelloc=t, fontname="Helvetica", ranksep=0.35, nslimit=10]',
        '  node [shape=box, style="rounded,filled", color="#b8bec9", fontname="Helvetica", fontsize=11]',
        '  edge [color="#7b8494", arrowsize=0.7]',
        *_statements(graph, nest(graph.nodes, widest=None), itertools.count(), "  "),
    ]
    for number, node in enumerate(graph.nodes):
        lines += [f"  n{numbers[name]} -> n{number}" for name in node.inputs if name in numbers]
    return "\n".join([*lines, "}", ""])


def to_svg(graph: Graph) -> str:
    """Draw a graph. Without pygraphviz, raise a `ModuleNotFoundError` that says what to install."""
    return graphviz.run(to_dot(graph), "svg")


def _statements(graph: Graph, group: Group, numbers: Iterator[int], indent: str) -> Iterator[str]:
    for item in group.items:
        if isinstance(item, Group):
            yield f"{indent}subgraph cluster_{next(numbers)} {{"
            yield f'{indent}  graph [label={_quoted(item.label)}, labeljust=l, style=rounded, color="#b8bec9"]'
            yield from _statements(graph, item, numbers, indent + "  ")
            yield f"{indent}}}"
        else:
            node = graph.nodes[item]
            label = _quoted(node.label, node.type, str(node.place or ""))
            yield f'{indent}n{item} [label={label}, tooltip={_quoted(node.name)}, fillcolor="{_FILLS[node.kind]}"]'


def _quoted(*lines: str) -> str:
    # Graphviz reads entities and escapes such as \N even in a quoted string.
    plain = (re.sub(r'["\\]', r"\\\g<0>", one_line(line).replace("&", "&amp;")) for line in lines if line)
    return '"' + r"\n".join(plain) + '"'
