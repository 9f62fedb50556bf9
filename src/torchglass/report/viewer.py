"""Builds the graph viewer as a page of its own."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Sequence

from torchglass.formats.wrappers import is_wrapper
from torchglass.report import graphviz
from torchglass.report.drawing import drawing
from torchglass.report.graphs import Graph
from torchglass.report.nodes import Node
from torchglass.report.page import Blobs, render


def viewer_page(title: str, tabs: Sequence[Graph]) -> str:
    """Return a page with a tab for each graph. Without pygraphviz it says how to get the pictures."""
    blobs, can_draw = Blobs(), graphviz.is_installed()
    data = {
        "title": title,
        "undrawn": None if can_draw else graphviz.HOW_TO_GET,
        "tabs": [
            {
                "title": graph.title,
                "note": graph.note,
                "code": blobs.add(graph.code) if graph.code else None,
                "language": "kernel" if is_wrapper(graph.code) else "fx",
                "drawing": blobs.add_json(drawing(_located(graph), with_text=True))
                if can_draw and graph.nodes
                else None,
            }
            for graph in tabs
        ],
    }
    return "".join(render(title, "viewer", ("base", "code", "graph"), data, blobs))


def _located(graph: Graph) -> list[Node]:
    """Give each node the line of the code that defines it. One that has no such line yet is looked for by its name."""
    lines = dict(enumerate(graph.code.split("\n"), 1))
    by_first_word = {re.split("[ :=,]", line.strip())[0]: number for number, line in reversed(lines.items())}
    return [
        node
        if node.change == "removed" or node.name.rpartition(".")[2] in lines.get(node.line, "")
        else dataclasses.replace(node, line=by_first_word.get("return" if node.op == "output" else node.name, 0))
        for node in graph.nodes
    ]
