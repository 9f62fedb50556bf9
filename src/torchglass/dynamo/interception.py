"""Sees each of the program's graphs on its way to the backend, and lets a feature wrap what the backend returns."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch.fx import GraphModule, Node

from torchglass.dynamo import backends, patches, stack
from torchglass.dynamo.private import compile_context, find

Compiled = Callable[..., Any]
_LAZY_GRAPH = find("fx._lazy_graph_module:_LazyGraphModule")


@dataclass(frozen=True)
class CapturedGraph:
    """A graph as Dynamo hands it to the backend. It holds the compiler's state, so it is not to be kept."""

    label: str
    """Dynamo's compile id."""
    name: str | None
    module: GraphModule
    _output_graph: Any

    @property
    def backend(self) -> object:
        return self._output_graph.compiler_fn

    @property
    def is_serialised(self) -> bool:
        """Whether Dynamo is going to pickle what the backend returns, which then must not be wrapped."""
        return getattr(self._output_graph, "package", None) is not None

    @property
    def is_followed_by_python(self) -> bool:
        """Whether the graph ends at a break, and not where its function returns."""
        return bool(getattr(getattr(self._output_graph, "compile_subgraph_reason", None), "graph_break", False))

    def source(self, attribute: str) -> str:
        """Return Dynamo's name for a tensor that the graph holds."""
        return _name((getattr(self._output_graph, "param_name_to_source", None) or {}).get(attribute), attribute)


def source_of(placeholder: Node) -> str:
    """Return Dynamo's name for an input of a captured graph."""
    return _name(getattr(placeholder.meta.get("grapharg"), "source", None), placeholder.name)


def _name(source: object, otherwise: str) -> str:
    name = getattr(source, "name", otherwise)
    return str(name() if callable(name) else name)  # It is a method in some releases.


def intercepted(
    on_graph: Callable[[CapturedGraph, Callable[[], Compiled]], Compiled],
) -> contextlib.AbstractContextManager[None]:
    """`on_graph` gets each graph and what compiles it, and returns what Dynamo is to call."""

    def compile(call: Compiled, owner: Any, module: GraphModule, *args: Any, **kwargs: Any) -> Any:
        if not backends.is_for_the_program():
            return call(owner, module, *args, **kwargs)
        label = str(getattr(compile_context(), "compile_id", None))
        graph = CapturedGraph(label, stack.graph_being_compiled(), module, owner)
        return on_graph(graph, lambda: _settled(call(owner, module, *args, **kwargs)))

    return patches.around(backends.caller_of_backends(), "call_user_compiler", compile)


def _settled(compiled: Any) -> Any:
    """Generate the code of a lazy graph that a backend returns. Dynamo would, but cannot see it through a wrapper."""
    module = getattr(compiled, "__self__", compiled)
    if _LAZY_GRAPH and isinstance(module, _LAZY_GRAPH):
        _LAZY_GRAPH.force_recompile(module)
        return module.forward if getattr(compiled, "__name__", None) == "_lazy_forward" else compiled
    return compiled
