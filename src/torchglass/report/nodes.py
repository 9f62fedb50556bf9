"""Defines a node of a graph, with the words that a picture shows for it."""

from __future__ import annotations

import functools
from dataclasses import dataclass

from torchglass.dump.events import Place
from torchglass.formats import fx, fx_spelling

_KINDS = {"placeholder": "input", "get_attr": "constant", "output": "output", "operator": "operator"}


@dataclass(slots=True)
class Node:
    name: str
    op: str
    """FX's, such as "placeholder" or "call_function"; or "operator" for a node that stands for an operator itself."""
    target: str
    inputs: tuple[str, ...] = ()
    dtype: str | None = None
    shape: str | None = None
    """Such as "[4, s0]"."""
    group: tuple[str, ...] = ()
    """The nested groups that it is in, outermost first."""
    place: Place | None = None
    text: str = ""
    line: int = 0
    """In the text that it was read from, counted from 1."""
    change: str = ""
    """In a diff, "added" or "removed"."""

    @property
    def kind(self) -> str:
        return _KINDS.get(self.op, "call")

    @property
    def label(self) -> str:
        if self.op == "placeholder":
            owned = owner_of(self.target)
            return ".".join([*owned[0][-1:], owned[1]]) if owned else self.name
        return "output" if self.op == "output" else fx_spelling.short_target(self.target) or self.name

    @property
    def path(self) -> str | None:
        """For a parameter or a buffer, the attributes that lead to it."""
        owned = owner_of(self.target) if self.op == "placeholder" else None
        return ".".join([*owned[0], owned[1]]) if owned else None

    @property
    def type(self) -> str:
        shape = self.shape or ""
        return (self.dtype or "") + (f"[{shape}]" if shape[:1] not in "[(" else shape)


def nodes_in(text: str) -> tuple[Node, ...]:
    """Return the nodes of FX's printed text, each after its inputs. A subgraph is a group, which feeds its user."""
    nodes: list[Node] = []
    results: dict[tuple[str, ...], str] = {}
    place_of = functools.cache(lambda origin: Place(origin.file, origin.line, origin.function, origin.code))
    for graph in reversed(fx.parse_graphs(text)):  # A subgraph is printed after the graph that uses it.
        for node in graph.nodes.values():
            name, result = graph.full_name(node.name), results.get((*graph.path, node.target))
            is_subgraph = result is not None and node.op in ("get_attr", "call_module")
            inputs = (str(result),) if is_subgraph else tuple(map(graph.full_name, graph.inputs(node)))
            place = place_of(node.origin) if node.origin else None
            nodes.append(Node(name, node.op, node.target, inputs, *node.type, graph.path, place, node.text, node.line))
            results[graph.path] = name
    return tuple(nodes)


def owner_of(name: str) -> tuple[tuple[str, ...], str] | None:
    """Return the path of a module and its attribute, from the target of a parameter or a buffer."""
    owned = fx_spelling.owner_of(name)
    return (module_path(owned[0]), owned[1]) if owned else None


def module_path(attributes: list[str]) -> tuple[str, ...]:
    """Join each index to its list, as in "layers.0". A list of modules is never called, so it is no group."""
    path: list[str] = []
    for attribute in attributes:
        if attribute.isdigit() and path:
            path[-1] += f".{attribute}"
        else:
            path.append(attribute)
    return tuple(path)
