"""Describes the backend that compiled a graph, so that a wrong result can be traced to one of its stages."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch.fx import GraphModule

from torchglass.dynamo import backends, live
from torchglass.reproduction import graphs
from torchglass.reproduction.state import inductor_settings


@dataclass(frozen=True)
class Backend:
    """What compiled a graph, and what came of it."""

    name: str
    compiled: Callable[..., Any]
    settings: dict[str, Any] | None
    """Inductor's, if Inductor generated code for the graph."""
    left: GraphModule | None
    """The graph as a custom backend left it."""


def describe(compiler: object, module: GraphModule, compiled: Callable[..., Any]) -> Backend:
    name = backends.substitute() or backends.name_of(compiler)
    if name == "inductor":
        options = getattr(backends.innermost(compiler), "config", {})
        return Backend(name, compiled, inductor_settings() | options, None)
    if name in ("eager", "aot_eager"):
        return Backend(name, compiled, None, None)
    returned = getattr(compiled, "__self__", compiled)
    left = graphs.copied(returned if isinstance(returned, GraphModule) else module)
    return Backend(name, compiled, inductor_settings() if live.artifacts_of(compiled).wrappers else None, left)
