"""One node of a graph, and the words that a picture shows for it."""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass

from torchglass.dump.events import Place

_KINDS = {"placeholder": "input", "get_attr": "constant", "output": "output", "operator": "operator"}
_NAMESPACE = re.compile(r"^(?:torch\.(?:ops\.(?:higher_order\.)?|_C\.(?:_\w+\.)?|nn\.functional\.)?|_?operator\.)")
_OVERLOAD = re.compile(r"^((?:aten|prims)\.\w+)\.\w+$|\.default$")
_OWNED = re.compile(r"[lg]_(?:\w*?_)??(?:modules_(\w+)_)?(?:parameters|buffers)_(\w+?)_", re.IGNORECASE)
_LONGEST_NAME = 500


@dataclass(frozen=True)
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

    @property
    def kind(self) -> str:
        return _KINDS.get(self.op, "call")

    @property
    def label(self) -> str:
        if self.op == "placeholder":
            owned = owner_of(self.name)
            return ".".join([*owned[0][-1:], owned[1]]) if owned else self.name
        return "output" if self.op == "output" else _short(self.target) or self.name

    @property
    def type(self) -> str:
        shape = self.shape or ""
        return (self.dtype or "") + (f"[{shape}]" if shape[:1] not in "[(" else shape)


def owner_of(name: str) -> tuple[tuple[str, ...], str] | None:
    """The path of a module and its attribute, from Dynamo's name for a parameter or a buffer."""
    if len(name) < _LONGEST_NAME and (match := _OWNED.fullmatch(name)):
        return module_path(match[1].split("_modules_") if match[1] else []), match[2]
    return None


def module_path(attributes: list[str]) -> tuple[str, ...]:
    """A list of modules is never called, so it is no group: its items are "layers.0" and "layers.1"."""
    path: list[str] = []
    for attribute in attributes:
        if attribute.isdigit() and path:
            path[-1] += f".{attribute}"
        else:
            path.append(attribute)
    return tuple(path)


@functools.lru_cache(4096)
def _short(target: str) -> str:
    return _OVERLOAD.sub(r"\1", _NAMESPACE.sub("", target))
