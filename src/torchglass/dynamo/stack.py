"""Reads from the compiler's own call stack what its hooks do not pass."""

from __future__ import annotations

import os
import sys
import traceback
from collections.abc import Iterator, Mapping
from types import CodeType, FrameType
from typing import Any

import torch
from torch._dynamo import convert_frame, output_graph

from torchglass.formats.global_names import is_graph, stable_name
from torchglass.formats.stacks import Place, Stack, absolute

TORCH = os.path.dirname(torch.__file__) + os.sep
_OURS = os.path.dirname(os.path.dirname(__file__)) + os.sep
_MACHINERY = (os.path.dirname(convert_frame.__file__) + os.sep, _OURS)


def in_torch(file: str) -> bool:
    return file.startswith(TORCH)


def in_dynamo(file: str) -> bool:
    return file.startswith(_MACHINERY[0])


def compiler_locals(*names: str) -> Mapping[str, Any] | None:
    """The locals of the innermost call in Dynamo's frame converter that has all these. Its depth varies by release."""
    return next((scope for scope in _scopes_in(convert_frame.__file__) if all(name in scope for name in names)), None)


def graph_being_compiled() -> str | None:
    """Return the name, without its UUID, that Dynamo is about to give to the graph that it has just captured."""
    names = (scope.get("name") for scope in _scopes_in(output_graph.__file__))
    return next((stable_name(name) for name in names if isinstance(name, str) and is_graph(name)), None)


def graph_of_frame() -> Any:
    """Return the frame's `OutputGraph` inside a bytecode hook, or None if this release keeps it elsewhere."""
    if (scope := compiler_locals("output")) is not None:
        return scope["output"]
    if (scope := compiler_locals("tracer_output")) is not None:
        return scope["tracer_output"].output_graph
    return None


def callers() -> list[traceback.FrameSummary]:
    """The program's calls that led to the compiler, outermost first."""
    frames: list[FrameType] = []
    for frame in _frames():
        if frame.f_code.co_filename == convert_frame.__file__:
            frames.clear()
        elif not frame.f_code.co_filename.startswith(_MACHINERY):
            frames.append(frame)
    return [traceback.FrameSummary(f.f_code.co_filename, f.f_lineno, f.f_code.co_name) for f in reversed(frames)]


def places() -> Stack:
    """Return the calls that are running on this thread, outermost first."""
    calls = (Place(absolute(each.f_code.co_filename), each.f_lineno, each.f_code.co_name) for each in _frames())
    return tuple(calls)[::-1]


def traced_code() -> list[CodeType] | None:
    """Return what Dynamo has traced for the frame, inside a bytecode hook. None if this release does not say."""
    return getattr(getattr(graph_of_frame(), "tracing_context", None), "traced_code", None)


def called_by_torch() -> bool:
    """Whether the innermost call that is not ours is PyTorch's."""
    return in_torch(next((file for f in _frames() if not (file := f.f_code.co_filename).startswith(_OURS)), ""))


def _scopes_in(file: str) -> Iterator[Mapping[str, Any]]:
    # Never the user's frames: before Python 3.13, reading f_locals keeps their values alive.
    return (frame.f_locals for frame in _frames() if frame.f_code.co_filename == file)


def _frames() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe().f_back
    while frame is not None:
        yield frame
        frame = frame.f_back
