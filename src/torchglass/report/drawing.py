"""Turns a graph into the data from which the page draws it."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from torchglass.dump.events import Place
from torchglass.dump.text import count, one_line
from torchglass.report.layout import ENTRY, EXIT, lay_out
from torchglass.report.nesting import Group, ancestry, nest
from torchglass.report.nodes import Node

_LONGEST_LABEL = 34
_FEW_RESULTS = 4
_SMALL = 64
"""In a graph of no more nodes than this, each value crosses a group's border at a port of its own."""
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
    edges = _edges(nodes, inputs, chains)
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
                **_with_ports(lay_out(tuple(map(width, group.items)), tuple(sorted(edges[group]))), edges[group]),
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


def _edges(nodes: Sequence[Node], inputs: list[list[int]], chains: dict[int, _Chain]) -> defaultdict[Group, _Edges]:
    """Return the edges between the items of each group, by their positions."""
    positions: dict[Group | int, int] = {}
    for group in {group for chain in set(chains.values()) for group in chain}:
        positions.update({item: position for position, item in enumerate(group.items)})
    used = {tail for head, tails in enumerate(inputs) if nodes[head].op != "output" for tail in tails}
    edges: defaultdict[Group, _Edges] = defaultdict(lambda: defaultdict(set))
    crossing: defaultdict[tuple[Group | int, int], dict[int, int]] = defaultdict(dict)

    def port(item: Group | int, side: int, value: int) -> int:
        known = crossing[item, side]
        return known.setdefault(value, len(known)) if isinstance(item, Group) and len(nodes) <= _SMALL else 0

    for head, tails in enumerate(inputs):
        if nodes[head].op == "output" and len(tails) > _FEW_RESULTS:
            # A forward returns most of what it computes. The page marks those nodes instead.
            tails = [tail for tail in tails if tail not in used]
        down: tuple[Group | int, ...] = (*chains[head], head)
        for tail in tails:
            up: tuple[Group | int, ...] = (*chains[tail], tail)
            split = next((depth for depth, pair in enumerate(zip(up, down, strict=False)) if pair[0] != pair[1]), 0)
            if split:
                ports = port(up[split], EXIT, tail), port(down[split], ENTRY, tail)
                edges[chains[head][split - 1]][positions[up[split]], positions[down[split]]].add(ports)
                for group, item in zip(chains[tail][split:], up[split + 1 :], strict=True):
                    edges[group][positions[item], EXIT - 2 * port(group, EXIT, tail)].add((port(item, EXIT, tail), 0))
                for group, item in zip(chains[head][split:], down[split + 1 :], strict=True):
                    edges[group][ENTRY - 2 * port(group, ENTRY, tail), positions[item]].add(
                        (0, port(item, ENTRY, tail))
                    )
    return edges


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
