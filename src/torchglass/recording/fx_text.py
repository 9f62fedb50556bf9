"""Proves that a graph's file is the code that runs: the two have the same fingerprint."""

from __future__ import annotations

import ast

from torchglass.decompiler.headroom import headroom
from torchglass.dynamo.live import Graph
from torchglass.formats.fx_inputs import tidied
from torchglass.formats.fx_syntax import Forward, forwards
from torchglass.formats.fx_wrapping import unwrapped


def fingerprint_of_text(text: str) -> dict[tuple[str, ...], object] | None:
    text = unwrapped(text)
    try:
        with headroom():
            return {path: forward.fingerprint(text) for path, forward in forwards(ast.parse(text)).items()}
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def fingerprint(graph: Graph) -> dict[tuple[str, ...], object]:
    sources = {path: tidied(part.source()) for path, part in graph.parts()}
    with headroom():
        return {path: Forward.of(source).fingerprint(source) for path, source in sources.items()}
