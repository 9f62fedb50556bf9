"""Says which module each node of a graph belongs to: as recorded, or else as its parameters suggest."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Sequence

from torchglass.dump.events import Origins, Place
from torchglass.formats.fx_spelling import input_position
from torchglass.formats.sources import names_in
from torchglass.report.nesting import shared_start
from torchglass.report.nodes import Node, module_path, owner_of

_Path = tuple[str, ...]
_REACH = 8
"""How many nodes with parameters are searched, looking back, for one in the same function."""


def assign_recorded(nodes: Sequence[Node], origins: Origins, has_gradients: bool) -> None:
    paths = dict(enumerate(map(path_of, origins.modules)))
    starts = {name: paths.get(run[0], ()) for name, run in origins.runs.items() if run}
    if has_gradients:  # Autograd adds them up in nodes that name no module. Those go with their neighbours.
        named = [path for path in starts.values() if path]
        passed = 0
        for name, path in starts.items():
            passed += bool(path)
            if not path and 0 < passed < len(named):
                starts[name] = shared_start(named[passed - 1], named[passed])
    path = ()
    for node in nodes:
        path = starts.get(node.name, path)
        _assign(node, path)


def assign_guessed(nodes: Sequence[Node]) -> None:
    """Infer the modules of a captured graph, whose inputs are named after the modules that own them."""
    owners = {node.name: owned[0] for node in nodes if node.op == "placeholder" and (owned := owner_of(node.target))}
    anchors = [(node, path) for node in nodes if (path := _owner(node, owners)) is not None]
    passed = 0
    for node in nodes:
        if passed < len(anchors) and anchors[passed][0] is node:
            path = anchors[passed][1]
            passed += 1
        else:
            between = shared_start(anchors[passed - 1][1], anchors[passed][1]) if 0 < passed < len(anchors) else ()
            near = [*reversed(anchors[max(0, passed - _REACH) : passed]), *anchors[passed : passed + 1]]
            path = max(between, _running(node.place, near), key=len)
        _assign(node, path)


def assign_inherited(nodes: Sequence[Node], captured: Sequence[Node], replayed: bool) -> None:
    """Infer the modules of a later stage: of those that ran a node's line, the nearest to the parameters in use.

    A graph that was `replayed` from a cache names the lines of another run, so its places are found anew by their text.
    """
    candidates: dict[str, dict[_Path, None]] = {}
    places: dict[str, Place] = {}
    for node in captured:
        if node.place:
            candidates.setdefault(node.place.code, {})[node.group] = None
            places.setdefault(node.place.code, node.place)
    current = {node.place for node in captured}
    owners = dict(_owners_by_position(nodes, [node for node in captured if node.op == "placeholder"]))
    hint: _Path = ()
    for place, same_line in itertools.groupby(nodes, lambda node: node.place):
        run = [(node, _owner(node, owners)) for node in same_line]
        hint = next((owner for _, owner in run if owner is not None), hint)
        choices = candidates.get(place.code, ()) if place else ()
        nearest: dict[_Path, _Path] = {}
        for node, owner in run:
            hint = hint if owner is None else owner
            if hint not in nearest:
                nearest[hint] = max(choices, key=lambda path: _likeness(path, hint), default=hint[:-1])
            if replayed and place and place not in current:
                node.place = places.get(place.code)
            _assign(node, nearest[hint])


def path_of(module: str) -> _Path:
    """Return a module's path from Dynamo's name for it, such as `L['self'].layers.0.norm`."""
    names = names_in(module)
    # Only the first `self` is the model. BERT has a submodule of that name.
    return module_path([name for name in names[names[:1] == ["self"] :] if name != "_orig_mod"])


def _assign(node: Node, path: _Path) -> None:
    # A subgraph is a group already, and inputs go to wherever they are used.
    if node.kind == "call" and not node.group:
        node.group = path


def _owner(node: Node, owners: dict[str, _Path]) -> _Path | None:
    return next((owners[name] for name in node.inputs if name in owners), None) if node.kind == "call" else None


def _owners_by_position(nodes: Sequence[Node], inputs: Sequence[Node]) -> Iterator[tuple[str, _Path]]:
    for node in nodes:
        if node.op == "placeholder":
            name = node.target
            if (position := input_position(name)) is not None:
                name = next((each.target for each in inputs[position : position + 1] if each.type == node.type), "")
            if owned := owner_of(name):
                yield node.name, owned[0]


def _running(place: Place | None, anchors: Sequence[tuple[Node, _Path]]) -> _Path:
    """Return the module whose method has a line, judged by the function's nearest line that uses a parameter."""
    if place is None:
        return ()
    alike = [(node.place, path) for node, path in anchors if node.place]
    alike = [(at, path) for at, path in alike if (at.file, at.function) == (place.file, place.function)]
    if not alike:
        return ()
    at, path = min(alike, key=lambda anchor: abs(anchor[0].line - place.line))
    uses_its_own = "self.weight" in at.code or "self.bias" in at.code
    return path if uses_its_own else path[:-1]


@functools.lru_cache(2**14)
def _likeness(path: _Path, hint: _Path) -> tuple[int, int]:
    return len(shared_start(path, hint)), -len(path)
