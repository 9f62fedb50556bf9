"""Places the items of one group, as closed boxes in rows. The page makes room for those that are opened.

Graphviz is given only numbers, never a name, so the layers of a model are one problem that is solved once.
"""

from __future__ import annotations

import bisect
import functools
import itertools
from collections import Counter
from collections.abc import Sequence
from typing import Any

from torchglass.report import graphviz

ENTRY, EXIT = -1, -2
"""The ends of edges that come from outside the group, or leave it. Further ports go on down from these, in twos."""

_POINTS = 72
_CLEARANCE = 8
_MOST_AT_BOX = 12
_FEW = 80
"""A group with no more edges than this has them all drawn."""
_DENSE = 160
"""With more edges than this, Graphviz would take seconds to steer them, so the page is left to pass them by."""
_SETTINGS = "nodesep=0.25, ranksep=0.4, nslimit=4, nslimit1=8, mclimit=0.5"

_Edge = tuple[int, int]
_Point = tuple[float, float]
_Spans = list[tuple[float, float]]


@functools.lru_cache(1024)
def lay_out(widths: tuple[int, ...], edges: tuple[_Edge, ...], needed: frozenset[_Edge]) -> dict[str, Any]:
    """Return each box's row, centre and width, and each edge's ends followed by where it crosses the rows between.

    The `needed` edges are drawn however many there are.
    """
    edges, stubs = _thinned(edges, needed)
    centres: dict[int, _Point] = {}
    routes: dict[_Edge, list[_Point]] = {}
    for line in graphviz.run(_problem(widths, edges), "plain").replace("\\\n", "").splitlines():
        kind, *words = line.split()
        if kind == "node":
            centres[int(words[0])] = _point(words[1], words[2])
        elif kind == "edge":
            numbers = words[3 : 3 + 2 * int(words[2])]
            routes[int(words[0]), int(words[1])] = list(map(_point, numbers[::2], numbers[1::2]))
    heights = sorted({centres[item][1] for item in range(len(widths))})
    rows = {item: bisect.bisect_left(heights, centres[item][1]) for item in range(len(widths))}
    ports = sorted((end for end in centres if end < 0), reverse=True)
    rows |= {port: -1 if port % 2 else len(heights) for port in ports}
    taken: list[_Spans] = [[] for _ in heights]
    for item, width in enumerate(widths):
        taken[rows[item]].append((centres[item][0] - width / 2 - _CLEARANCE, centres[item][0] + width / 2 + _CLEARANCE))
    lanes = []
    for tail, head in edges:
        between = slice(rows[tail] + 1, max(rows[head], 0))
        route = routes.get((tail, head)) or [centres[tail], centres[head]]
        lanes.append([tail, head, *_lanes(route, heights[between], taken[between])])
    return {
        "boxes": [[rows[item], centres[item][0], width] for item, width in enumerate(widths)],
        "ports": [[centres[port][0] for port in ports if port % 2 == side % 2] for side in (ENTRY, EXIT)],
        "edges": lanes,
        "stubs": stubs,
    }


def _thinned(edges: tuple[_Edge, ...], needed: frozenset[_Edge]) -> tuple[tuple[_Edge, ...], list[_Edge]]:
    """Return the edges to draw, and stubs in place of those of a box with so many that they would hide the others."""
    if len(edges) <= _FEW:
        return edges, []
    leaving, entering = Counter(tail for tail, _ in edges), Counter(head for _, head in edges)
    first_head, last_tail = dict(reversed(edges)), {head: tail for tail, head in edges}
    kept, stubs = [], set()
    for tail, head in edges:
        fans_out = leaving[tail] > _MOST_AT_BOX and head >= 0 and (tail, head) not in needed
        fans_in = entering[head] > _MOST_AT_BOX and tail >= 0 and (tail, head) not in needed
        if fans_out and head != first_head[tail] and (tail < 0 or entering[head] > 1):
            stubs.add((ENTRY, head))
        elif fans_in and tail != last_tail[head] and leaving[tail] > 1:
            stubs.add((tail, EXIT))
        else:
            kept.append((tail, head))
    return tuple(kept), sorted(stubs)


def _problem(widths: Sequence[int], edges: Sequence[_Edge]) -> str:
    ends = set(itertools.chain.from_iterable(edges))
    ports = [(port, "source" if port % 2 else "sink") for port in sorted(ends) if port < 0]
    return "\n".join(
        [
            f"digraph {{ graph [{_SETTINGS}, splines={'none' if len(edges) > _DENSE else 'polyline'}]",
            'node [shape=box, label="", fixedsize=true, height=0.6] edge [dir=none]',
            *(f"{item} [width={width / _POINTS:.3f}]" for item, width in enumerate(widths)),
            *(f"{{ rank={rank}; {port} [width=0.02] }}" for port, rank in ports),
            *(f"{tail} -> {head}" for tail, head in edges),
            "}",
        ]
    )


def _point(x: str, y: str) -> _Point:
    return round(float(x) * _POINTS), -round(float(y) * _POINTS)


def _lanes(route: list[_Point], heights: list[float], taken: list[_Spans]) -> list[int]:
    """Return where an edge crosses each row. It runs straight for as long as no box is in the way."""
    lanes = []
    x = _crossing(route, heights[len(heights) // 2]) if heights else 0
    for height, spans in zip(heights, taken, strict=True):
        if any(left < x < right for left, right in spans):
            x = _crossing(route, height)
            x = next((left if x - left < right - x else right for left, right in spans if left < x < right), x)
        lanes.append(round(x))
    return lanes


def _crossing(route: list[_Point], height: float) -> float:
    for (x0, y0), (x1, y1) in itertools.pairwise(route):
        if y0 <= height < y1:
            return x0 + (x1 - x0) * (height - y0) / (y1 - y0)
    return route[-1][0]
