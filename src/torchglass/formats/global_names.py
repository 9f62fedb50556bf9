"""Parses the names of the globals that Dynamo installs: graphs, resume functions, and objects named by address."""

from __future__ import annotations

import re

PREFIX = "_orig_mod."
"""What the module that `torch.compile` returns puts before the name of each parameter."""

_UUID = r"(?:_[0-9a-f_]{36})?"
_GRAPH = re.compile(rf"(__compiled_fn_\d+){_UUID}")
_RESUME = re.compile(rf"(__resume_at_(\d+)_\d+){_UUID}")
_BY_ADDRESS = re.compile(r"(.*)_\d{7,}(_c\d+)")


def is_graph(name: str) -> bool:
    return _GRAPH.fullmatch(name) is not None


def without_graph_name(title: str) -> str:
    return re.sub(rf"\s*{_GRAPH.pattern}", "", title)


def resume_offset(name: str) -> int | None:
    """Return the bytecode offset at which a resume function goes on, or None for any other name."""
    return int(match[2]) if (match := _RESUME.fullmatch(name)) else None


def stable_name(name: str) -> str:
    """Drop the UUID or the address, which differ from run to run."""
    if match := _GRAPH.fullmatch(name) or _RESUME.fullmatch(name):
        return match[1]
    return (match[1] or "__object") + match[2] if (match := _BY_ADDRESS.fullmatch(name)) else name
