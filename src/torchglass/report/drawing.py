"""Turns a graph into the data from which the page draws it."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from torchglass.dump.events import Place
from torchglass.dump.text import count, one_line
from torchglass.report.layout import ENTRY, EXIT, lay_out
from torchglass.report.nesting import Group, ancestry, nest, shared_start
from torchglass.report.nodes import Node

_LONGEST_LABEL = 34
_FEW_RESULTS = 4
_MOST_PORTS = 40
"""Each value crosses a group's border at a port of its own, up to this many on each side."""
_BUNDLE = -1
"""In place of a port, for an edge that ends at the border. No line leads on from there, so none can be mistaken."""
_STEP = 16
"""Widths are rounded up to this, so that layers whose names differ in a digit have one layout."""

_Chain = tuple[Group, ...]
_Edges = defaultdict[tuple[int, int], set[tuple[int, int]]]
"""For the two ends of an edge, the ports by which values leave the first and enter the second, if they are groups."""


def drawing(nodes: Sequence[Node], *, with_text: bool) -> dict[str, Any]:
    """Lay out one node or more. A group's item is a node's number, or a group's complement. Group 0 is the root."""
    root = nest(nodes)
    chains = dict(ancestry(root))
    sizes = Counter(group for chain in chains.values() for group in chain)
    groups = {group: number for number, group in enumerate(sizes)}
    numbers = {node.name: number for number, node in enumerate(nodes)}
    inputs = [[numbers[name] for name in node.inputs if name in numbers] for node in nodes]
    routes = _Routes(nodes, inputs, chains)
    places: dict[Place, int] = {}
    names = {place: _clipped(str(place)) for place in {node.place for node in nodes} if place}
    rows = [
        {
            "name": node.name,
            "kind": node.kind,
            "label": _clipped(node.label),
            "type": _clipped(node.type),
            "inputs": inputs[number],
            "line": node.line,
            **({"place": places.setdefault(node.place, len(places))} if node.place else {}),
            **({"module": ".".join(node.group)} if node.group else {}),
            **({"path": node.path} if node.path else {}),
            **({"change": node.change} if node.change else {}),
            **({"text": node.text} if with_text else {}),
        }
        for number, node in enumerate(nodes)
    ]

    results = _results(nodes, inputs, chains)
    about = {
        group: " → ".join(filter(None, [count(sizes[group], "node"), _clipped(results.get(group, ""))]))
        for group in groups
    }

    def width(item: Group | int) -> int:
        if isinstance(item, Group):
            return _width(len(_clipped(item.label)) + 3, len(about[item]) + 3)
        place, row = nodes[item].place, rows[item]
        return _width(len(str(row["label"])), len(str(row["type"])) + (len(names[place]) + 2 if place else 0))

    return {
        "nodes": rows,
        "places": [{**vars(place), "label": names[place]} for place in places],
        "groups": [
            {
                "label": _clipped(group.label),
                "about": about[group],
                "part": group.is_part,
                "items": [~groups[item] if isinstance(item, Group) else item for item in group.items],
                **routes.laid_out(group, tuple(map(width, group.items))),
            }
            for group in groups
        ],
    }


def _results(nodes: Sequence[Node], inputs: list[list[int]], chains: dict[int, _Chain]) -> dict[Group, str]:
    """Return the type of the last node that each group hands on. Gradients and saved values only go to the output."""
    leaving = {
        (nodes[head].op != "output", tail, group): None
        for head, tails in enumerate(inputs)
        for tail in tails
        if chains[tail] != chains[head]
        for group in chains[tail]
        if group not in chains[head]
    }
    return {group: nodes[tail].type for _, tail, group in sorted(leaving, key=lambda each: each[:2])}


class _Routes:
    """Divides each edge of the graph into the stretches that it has in the groups that it passes."""

    def __init__(self, nodes: Sequence[Node], inputs: list[list[int]], chains: dict[int, _Chain]) -> None:
        self.edges: defaultdict[Group, _Edges] = defaultdict(lambda: defaultdict(set))
        """The edges between the items of each group, by their positions."""
        self.stubs: defaultdict[Group, set[tuple[int, int]]] = defaultdict(set)
        """The ends of the edges that found no port."""
        self.of_operators: defaultdict[Group, set[tuple[int, int]]] = defaultdict(set)
        """The edges that join calls to their operators. A call has no other label, so they are always drawn."""
        self._nodes, self._chains = nodes, chains
        self._ports: defaultdict[tuple[Group, int], dict[int, int]] = defaultdict(dict)
        groups = {group for chain in set(chains.values()) for group in chain}
        self._positions = {item: position for group in groups for position, item in enumerate(group.items)}
        used = {tail for head, tails in enumerate(inputs) if nodes[head].op != "output" for tail in tails}
        for head, tails in enumerate(inputs):
            # A forward returns most of what it computes. The page marks those nodes instead.
            is_crowded = nodes[head].op == "output" and len(tails) > _FEW_RESULTS
            for tail in tails:
                if tail != head and not (is_crowded and tail in used):
                    self._add(tail, head)

    def _add(self, tail: int, head: int) -> None:
        depth = len(shared_start(self._chains[tail], self._chains[head]))
        (source, leaving), (target, entering) = (
            self._reach(tail, depth, EXIT, tail),
            self._reach(head, depth, ENTRY, tail),
        )
        self._join(self._chains[head][depth - 1], (source, target), (leaving, entering), tail)

    def _reach(self, node: int, depth: int, side: int, value: int) -> tuple[int, int]:
        """Lead a value between a node and the outermost of its groups below `depth`. Return that item and its port."""
        groups, item, port = self._chains[node][depth:], self._positions[node], 0
        known = [self._ports[group, side] for group in groups]
        if self._nodes[value].op != "operator" and any(
            value not in each and len(each) >= _MOST_PORTS for each in known
        ):
            self.stubs[groups[-1]].add((ENTRY, item) if side == ENTRY else (item, EXIT))
            return self._positions[groups[0]], _BUNDLE
        for group, ports in zip(reversed(groups), reversed(known), strict=True):
            outer = ports.setdefault(value, len(ports))
            if side == ENTRY:
                self._join(group, (ENTRY - 2 * outer, item), (0, port), value)
            else:
                self._join(group, (item, EXIT - 2 * outer), (port, 0), value)
            item, port = self._positions[group], outer
        return item, port

    def _join(self, group: Group, ends: tuple[int, int], ports: tuple[int, int], value: int) -> None:
        self.edges[group][ends].add(ports)
        if self._nodes[value].op == "operator":
            self.of_operators[group].add(ends)

    def laid_out(self, group: Group, widths: tuple[int, ...]) -> dict[str, Any]:
        edges = self.edges[group]
        layout = _with_ports(lay_out(widths, tuple(sorted(edges)), frozenset(self.of_operators[group])), edges)
        return {**layout, "stubs": sorted({*layout["stubs"], *self.stubs[group]})}


def _with_ports(layout: dict[str, Any], edges: _Edges) -> dict[str, Any]:
    """Repeat each edge for every pair of ports that it joins, and list those pairs in `joins`."""
    pairs = [(edge, ports) for edge in layout["edges"] for ports in sorted(edges[edge[0], edge[1]])]
    joins = [ports for _, ports in pairs]
    return {**layout, "edges": [edge for edge, _ in pairs], "joins": joins if any(map(any, joins)) else None}


def _clipped(text: str) -> str:
    return text if len(text) <= _LONGEST_LABEL and text.isprintable() else one_line(text, _LONGEST_LABEL)


def _width(title: int, details: int) -> int:
    """Return the width of a box with two lines of so many characters, in the sizes that graph.css gives them."""
    return math.ceil(round(max(title * 7.6, details * 6.1, 40) + 24) / _STEP) * _STEP
