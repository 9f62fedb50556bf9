"""Finds the Python code behind a compiled graph: FX's generated functions and Inductor's wrapper modules.

A backend returns any callable it likes, under wrappers that differ in each release. So this assumes no shape, and
follows references from that callable. It runs none of the program's code.
"""

from __future__ import annotations

import gc
import inspect
import logging
import os
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

import torch

from torchglass.dynamo import printing, resume_lines
from torchglass.dynamo.private import find

_WRAPPER_MODULES = ("torch._inductor.runtime.compile_tasks.", "torch._inductor.codecache.")
_COMPILER_STATE = (
    "_functorch._aot_autograd.schemas:AOTConfig",
    "_guards:CompileContext",
    "_guards:TracingContext",
    "_subclasses.fake_tensor:FakeTensorMode",
    "fx.experimental.symbolic_shapes:ShapeEnv",
)
_MOST_OBJECTS = 100_000
# What leads to the compiler's state, and so to other graphs, or to nothing at all.
_DEAD_ENDS = (
    *(ModuleType, CodeType, FrameType, logging.Logger),
    *(torch.Tensor, torch.SymInt, torch.fx.Graph, torch.fx.Node),
    *filter(None, map(find, _COMPILER_STATE)),
)

Route = tuple[str, ...]
"""The submodules on the way to something. It tells apart the pieces of a graph that a backend has split."""


@dataclass(frozen=True)
class Graph:
    """An FX graph module."""

    _module: Any
    route: Route = field(default=(), compare=False)

    def parts(self, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Graph]]:
        """Yield this graph and those inside it, such as a `cond`'s branches, under the names that lead to them."""
        yield path, self
        for name, child in self._module.named_children():
            if isinstance(child, torch.fx.GraphModule):
                yield from Graph(child).parts((*path, name))

    def source(self) -> str:
        """Return the source of the function that runs, or that will once FX generates it."""
        lazy = getattr(self._module, "_needs_recompile", bool)()
        return str(self._module.graph.python_code("self").src if lazy else self._module.code)

    def readable(self) -> str:
        known = inspect.signature(self._module.print_readable).parameters
        details = {name: True for name in ("include_stride", "include_device") if name in known}
        with printing.without_user_code([self._module]):
            return str(self._module.print_readable(print_output=False, **details))

    def function(self) -> FunctionType:
        if hasattr(self._module, "real_recompile"):
            self._module.real_recompile()
        function: FunctionType = type(self._module).forward
        return function

    def node_names(self) -> list[str]:
        """List the operations of the graph and then of those inside it."""
        nodes = (node for _, part in self.parts() for node in part._module.graph.nodes)
        return [node.name for node in nodes if node.op not in ("placeholder", "output")]

    def tracebacks(self) -> dict[str, str]:
        """Map each value to the calls in the program that it comes from. A gradient has those of its forward."""
        nodes = (node for node in self._module.graph.nodes if node.op not in ("placeholder", "get_attr", "output"))
        return {node.name: resume_lines.in_text(node.stack_trace) for node in nodes if node.stack_trace}

    def ancestors(self) -> dict[str, str]:
        """Map each value of a later stage to the captured node that it was made from, where PyTorch says."""
        found = {}
        for node in self._module.graph.nodes:
            origins = node.meta.get("from_node")
            while origins and hasattr(origins[0], "from_node"):
                found[node.name], origins = origins[0].name, origins[0].from_node
        return found


@dataclass(frozen=True, eq=False)
class Wrapper:
    """A module that Inductor generated."""

    globals: dict[str, Any]
    route: Route


@dataclass
class BackendArtifacts:
    graphs: list[Graph] = field(default_factory=list)
    wrappers: list[Wrapper] = field(default_factory=list)

    def wrappers_from(self, file: str | None) -> list[Wrapper]:
        wanted = file and os.path.abspath(file)
        return [wrapper for wrapper in self.wrappers if os.path.abspath(wrapper.globals["__file__"]) == wanted]


def artifacts_of(compiled: object) -> BackendArtifacts:
    """Whatever a compiled graph holds, nearest first. Not all of that runs."""
    found, seen = BackendArtifacts(), {id(compiled)}
    queue: deque[tuple[Any, Route]] = deque([(compiled, ())])
    while queue and len(seen) < _MOST_OBJECTS:
        value, route = queue.popleft()
        if issubclass(type(value), torch.fx.GraphModule):
            found.graphs.append(Graph(value, route))
            onward = [(child, (*route, name)) for name, child in value._modules.items()]
        elif type(value) is FunctionType and str(value.__globals__.get("__name__")).startswith(_WRAPPER_MODULES):
            if not any(wrapper.globals is value.__globals__ for wrapper in found.wrappers):
                found.wrappers.append(Wrapper(value.__globals__, route))
            continue
        else:
            onward = [(referent, route) for referent in _referents(value) if gc.is_tracked(referent)]
        for step in onward:
            if id(step[0]) not in seen:
                seen.add(id(step[0]))
                queue.append(step)
    inner = {part for graph in found.graphs for path, part in graph.parts() if path}
    found.graphs = [graph for graph in found.graphs if graph not in inner]
    return found


def _referents(value: Any) -> Iterable[object]:
    kind = type(value)
    if kind is FunctionType:
        scope = value.__globals__
        # Generated code has no module, and uses its globals as other code does a closure.
        generated = getattr(sys.modules.get(str(scope.get("__name__"))), "__dict__", None) is not scope
        names = value.__code__.co_names if generated else ()
        return value.__closure__, value.__defaults__, value.__kwdefaults__, vars(value), *map(scope.get, names)
    if issubclass(kind, type):
        return vars(value).values() if issubclass(value, torch.autograd.Function) else ()
    return () if issubclass(kind, _DEAD_ENDS) else gc.get_referents(value)
