"""Runs Graphviz, which the extra `report` brings."""

from __future__ import annotations

import importlib

HOW_TO_GET = "Drawing graphs needs pygraphviz: pip install pygraphviz"


def is_installed() -> bool:
    try:
        run("digraph {}", "plain")
    except (ImportError, OSError, ValueError):  # Before version 2, it may be there without Graphviz.
        return False
    return True


def run(dot: str, format: str) -> str:
    try:
        graph = importlib.import_module("pygraphviz").AGraph(string=dot)
    except ImportError:
        raise ModuleNotFoundError(HOW_TO_GET, name="pygraphviz") from None
    try:
        return str(graph.draw(format=format, prog="dot").decode())
    finally:
        graph.close()
