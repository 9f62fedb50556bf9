"""Spells FX's printed text for people: without strides, releases and namespaces, and with the program's own names."""

from __future__ import annotations

import functools
import re

from torchglass.formats.fx import FILE_COMMENT, RELEASES
from torchglass.formats.stacks import Place

_NAMESPACE = re.compile(r"^(?:torch\.(?:ops\.(?:higher_order\.)?|_C\.(?:_\w+\.)?|(?:nn\.)?functional\.)?|_?operator\.)")
_OVERLOAD = re.compile(r"^((?:aten|prims)\.\w+)\.\w+$|\.default$")
_OWNED = re.compile(r"[lg]_(?:\w*?_)??(?:modules_(\w+)_)?(?:parameters|buffers)_(\w+?)_", re.IGNORECASE)
_LONGEST_NAME = 500
_NUMBERED_INPUT = re.compile(r"primals_(\d{1,9})|arg(\d{1,9})_1")
_RENAMING = re.compile(r"\s*|\s+[lg]_\w+ = [LG]_\w+")
_DESCRIPTION = r"  # \w+AOT\w+\(.*"
_TYPE = re.compile(r': "(\w+\[[^\]]*\]|Sym\([^"]*\))[^"]*"')
# Each alternative begins with a fixed character, which makes the search three times as fast.
_VERBOSE = re.compile(
    rf"""({RELEASES}|{_DESCRIPTION}|: "(?:\w+\[[^\]]*\]|Sym\([^"]*\))[^"]*"|\.default\b"""
    r"|t(?<!\wt)orch\.(?:ops|_C\._nn|nn\.functional)\."
    r"|l(?<!\wl)_\w+_(?:parameters|buffers)_\w+_\b|L(?<!\wL)_\w+_(?:parameters|buffers)_\w+_\b)"
)
_MEMBER = re.compile(r"_(?:modules|parameters|buffers)_")
_FOLDED = re.compile(r"( *)(def forward\(|return \()(.+?),?(\):?)")
_ITEM = re.compile(r'(?:"[^"]*"|[^,"])+')


def short_pieces(line: str) -> list[tuple[str, str]]:
    """Cut a line into pieces, each as printed and in its short form. A line that only renames an input has none."""
    code = line.lstrip()
    indent = line[: len(line) - len(code)]
    if code.startswith("#"):
        if not (found := FILE_COMMENT.search(code)):
            return [(indent, ""), (code, code)]
        before, after = code[: found.start()], code[found.start(4) :]
        place = Place(found[1], int(found[2]))
        return [(indent, ""), (before, before), (code[found.start() : found.start(4)], f" {place}  "), (after, after)]
    if _RENAMING.fullmatch(line):
        return [(line, "")]
    margin = indent[:8] if len(indent) >= 4 else ""
    parts = _VERBOSE.split(line[len(margin) :])
    return [(margin, ""), *((part, _shortened(part) if at % 2 else part) for at, part in enumerate(parts))]


def unfolded(line: str) -> list[str]:
    """Give each input and output a line of its own, as PyTorch does only at some stages."""
    if found := _FOLDED.fullmatch(line):
        indent, opening, items, closing = found.groups()
        return [indent + opening, *(f"{indent}    {item.strip()}," for item in _ITEM.findall(items)), indent + closing]
    return [re.sub(_DESCRIPTION, "", line) if "AOT" in line else line]


@functools.lru_cache(4096)
def short_target(target: str) -> str:
    """Return an operator's name without its namespace and overload."""
    return _OVERLOAD.sub(r"\1", _NAMESPACE.sub("", target))


def owner_of(name: str) -> tuple[list[str], str] | None:
    """Return the attributes that lead to a module, and its parameter or buffer, from the target of that input."""
    if "." in name:
        *owner, member = re.findall(r"\w+", name)
        return owner[1:], member
    if len(name) < _LONGEST_NAME and (found := _OWNED.fullmatch(name)):
        return found[1].split("_modules_") if found[1] else [], found[2]
    return None


def input_position(name: str) -> int | None:
    """Return which input of the captured graph this is, counted from 0, from AOTAutograd's name for it."""
    if found := _NUMBERED_INPUT.fullmatch(name):
        return int(found[1]) - 1 if found[1] else int(found[2])
    return None


@functools.lru_cache(4096)
def _shortened(part: str) -> str:
    if found := _TYPE.fullmatch(part):
        return f": {found[1]}"
    return _MEMBER.sub(".", part[2:-1]) if part[0] in "lL" else ""
