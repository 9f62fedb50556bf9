"""The graph viewer as a page of its own."""

from __future__ import annotations

from collections.abc import Sequence

from torchglass.report import graphviz
from torchglass.report.drawing import drawing
from torchglass.report.graphs import Graph
from torchglass.report.page import Blobs, render


def viewer_page(title: str, tabs: Sequence[Graph]) -> str:
    """A tab for each graph, with its code and its note. Without pygraphviz the page says how to get the pictures."""
    blobs, can_draw = Blobs(), graphviz.is_installed()
    data = {
        "title": title,
        "undrawn": None if can_draw else graphviz.HOW_TO_GET,
        "tabs": [
            {
                "title": graph.title,
                "note": graph.note,
                "code": blobs.add(graph.code) if graph.code else None,
                "drawing": blobs.add_json(drawing(graph.nodes, with_text=True)) if can_draw and graph.nodes else None,
            }
            for graph in tabs
        ],
    }
    return "".join(render(title, "viewer", ("base", "code", "graph"), data, blobs))
