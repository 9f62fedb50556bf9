"""Runs Graphviz, which the extra `report` brings."""

from __future__ import annotations

import importlib

HOW_TO_GET = "Drawing graphs needs pygraphviz: pip install 'torchglass[report]'"


def is_installed() -> bool:
    try:
        importlib.import_module("pygraphviz")
    except ImportError:
        return False
    return True


def run(dot: str, format: str) -> str:
    if not is_installed():
        raise ModuleNotFoundError(HOW_TO_GET, name="pygraphviz")
    graph = importlib.import_module("pygraphviz").AGraph(string=dot)
    try:
        return str(graph.draw(format=format, prog="dot").decode())
    finally:
        graph.close()
