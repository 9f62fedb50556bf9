"""Where in the user's program a node or an input came from."""

from __future__ import annotations

import inspect
import os
import re
from collections.abc import Iterable, Mapping
from traceback import FrameSummary

import torch
from torch import fx

import torchglass
from torchglass.dynamo.staging.data import Origin

ORIGIN = "torchglass_origin"
"""The key of an `Origin` in a node's `meta`."""

_LIBRARIES = tuple(os.path.dirname(str(package.__file__)) + os.sep for package in (torch, torchglass))
_FRAME = re.compile(r'^\s*File "(.*)", line (\d+), in (.*)$', re.MULTILINE)
_FORWARDS = re.compile(r"\*\w+, \*\*\w+\)")
_RESUMED = re.compile(r"(?:torch_dynamo_resume_in_)+(.+?)(?:_at_\d+)+$")
_PLUMBING = re.compile(
    r"\b[LG]\[|\w+\(|__import_\w+|\._(?:modules|parameters|buffers)\b|__(?:self|func|dict)__|cell_contents|'self'"
)


def origin_of(node: fx.Node) -> Origin:
    origin: Origin = node.meta.get(ORIGIN, Origin())
    return origin


def users_frames(frames: Iterable[FrameSummary]) -> tuple[FrameSummary, ...]:
    """Those that are neither PyTorch's, nor ours, nor generated."""
    return tuple(
        FrameSummary(frame.filename, frame.lineno, plain_name(frame.name))
        for frame in frames
        if not frame.filename.startswith((*_LIBRARIES, "<"))
    )


def plain_name(function: str) -> str:
    """A resume function goes by the name of the function that it resumes."""
    return _RESUMED.sub(r"\1", function)


def words(source: str, aliases: Mapping[str, str]) -> list[str]:
    """The user's part of one of Dynamo's sources: `L['self']._modules['fc'].bias` gives "fc" and "bias"."""
    for alias in sorted(aliases, key=len, reverse=True):
        source = source.replace(alias, aliases[alias])
    return [word.strip("_") for word in re.findall(r"\w*[^\W_]\w*", _PLUMBING.sub(" ", source))]


class Grouper:
    """Finds the origins of one graph's nodes. Dynamo gives a stack of frames and a stack of modules, to be merged."""

    def __init__(self, aliases: Mapping[str, str]) -> None:
        self._aliases = aliases
        self._call_sites: dict[tuple[str, ...], list[object]] = {}

    def origin(self, node: fx.Node) -> Origin:
        found = _FRAME.findall(node.meta.get("stack_trace") or "")
        stack = users_frames(FrameSummary(file, int(line), name) for file, line, name in found)
        modules = self._modules(node)
        group: list[str] = []
        caller = None
        for frame in stack:
            owner = next((index for index, (_, kind) in enumerate(modules) if _is_forward(frame, kind)), None)
            if owner is not None:
                group += [label for label, _ in modules[: owner + 1] if label]
                del modules[: owner + 1]
            elif frame is not stack[-1] and _FORWARDS.search(frame.line or ""):
                continue  # A decorator's wrapper.
            elif caller is not None:
                group.append(self._call(group, frame.name, caller))
            caller = frame
        return Origin(stack, (*group, *(label for label, _ in modules if label)))

    def _modules(self, node: fx.Node) -> list[tuple[str, type]]:
        """Each with its name in its parent. The module that is being compiled has none."""
        modules: list[tuple[str, type]] = []
        parent: list[str] = []
        for source, kind in node.meta.get("nn_module_stack", {}).values():
            path = words(source, self._aliases)
            name = ".".join(path[len(parent) :] if path[: len(parent)] == parent else path)
            modules.append((name, kind))
            parent = path
        return modules

    def _call(self, group: list[str], function: str, caller: FrameSummary) -> str:
        """A function that is called from two lines makes two groups."""
        sites = self._call_sites.setdefault((*group, function), [])
        if caller.lineno not in sites:
            sites.append(caller.lineno)
        number = sites.index(caller.lineno) + 1
        return function if number == 1 else f"{function} #{number}"


def _is_forward(frame: FrameSummary, kind: type) -> bool:
    code = getattr(inspect.unwrap(getattr(kind, "forward", len)), "__code__", None)
    return code is not None and (code.co_filename, code.co_name) == (frame.filename, frame.name)
