"""Names the records of PyTorch's structured trace."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

NAMED_KINDS = ("artifact", "graph_dump")
"""Half of all records go by a name within one of these kinds."""


def record_name(metadata: Mapping[str, Any]) -> tuple[str, Any]:
    """Return what a record is, and its body."""
    kind, body = next(iter(metadata.items()))
    return (body["name"] if kind in NAMED_KINDS else kind), body
