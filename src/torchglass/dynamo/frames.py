"""A frame as Dynamo takes it up, and as Dynamo has transformed it."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from traceback import FrameSummary
from types import CodeType, FunctionType
from typing import Any

import torch

from torchglass.dynamo import backends, cache, stack
from torchglass.dynamo.functions import UserFunction, root_of, user_function
from torchglass.dynamo.resume_lines import true_line
from torchglass.formats.global_names import is_graph, resume_offset, stable_name


@dataclass(frozen=True)
class CompilingFrame:
    """The frame that Dynamo is compiling."""

    label: str
    """Dynamo's compile id."""
    code: CodeType
    root: CodeType
    """The same as `code`, unless that is a resume function."""
    user_function: UserFunction
    backend: str
    replaced: str | None
    """The program's own backend, if `backend` is a substitute."""
    callers: list[FrameSummary]
    inference_mode: bool | None = None

    @classmethod
    def current(cls, label: str) -> CompilingFrame | None:
        scope = stack.compiler_locals("code", "globals", "compiler_fn")
        if scope is None:
            return None
        code = scope["code"]
        root = root_of(code)
        closure = dict(zip(code.co_freevars, scope.get("closure") or (), strict=False))
        own = "export" if backends.is_exporting() else backends.name_of(scope["compiler_fn"])
        backend = backends.substitute() or own
        replaced = None if backend == own else own
        return cls(
            label,
            code,
            root,
            user_function(root, closure),
            backend,
            replaced,
            stack.callers(),
            torch.is_inference_mode_enabled(),
        )

    @property
    def name(self) -> str:
        """The code's name, with the function's in place of its wrapper's."""
        if self.code is self.root:
            return self.user_function.name
        return self.code.co_name.replace(f"_in_{self.root.co_name}_at_", f"_in_{self.user_function.name}_at_", 1)


@dataclass(frozen=True)
class ResumeFunction:
    code: CodeType
    line: int
    """The user's line at which it goes on."""
    called_directly: bool
    """False where the global is a factory that makes the function from its closure."""


class Transformation:
    """What Dynamo made of a frame. Valid only inside the bytecode hook, and not to be kept."""

    def __init__(self, original: CodeType, code: CodeType) -> None:
        scope = stack.compiler_locals("globals")
        if scope is None:
            raise LookupError("this PyTorch does not keep the frame's globals where torchglass looks for them")
        self.original = original
        self.code = code
        self.globals: dict[str, Any] = scope["globals"]
        self._graph = stack.graph_of_frame()
        self._names = [name for name in dict.fromkeys(_names_in(code)) if name in self.globals]

    def graphs(self) -> dict[str, object]:
        return graphs_called(self.code, self.globals)

    def stable_names(self) -> dict[str, str]:
        """Map each of Dynamo's globals with a UUID or an address in its name to the name without it."""
        return {name: stable_name(name) for name in self._names if stable_name(name) != name}

    def resume_functions(self) -> dict[str, ResumeFunction]:
        found = {}
        for name in self._names:
            if (offset := resume_offset(name)) is not None and isinstance(function := self.globals[name], FunctionType):
                made = [cell.cell_contents for cell in function.__closure__ or ()]
                made = [value for value in made if isinstance(value, CodeType)]
                code = made[0] if made else function.__code__
                found[name] = ResumeFunction(code, self._line_at(offset, code), called_directly=not made)
        return found

    def _line_at(self, offset: int, resume: CodeType) -> int:
        # After a break in an inlined call, the offset is into the callee's code.
        ours = root_of(resume) is root_of(self.original)
        lines = (line for _, end, line in self.original.co_lines() if ours and offset < end and line)
        return true_line(self.original.co_filename, self.original.co_name, next(lines, resume.co_firstlineno))

    def reads(self) -> Iterator[tuple[str, list[FrameSummary]]]:
        """Each guarded value, named as in guards, with the calls outside PyTorch that led to its being read."""
        for guard in getattr(self._graph, "guards", ()):
            if calls := [call for call in guard.user_stack or () if not stack.in_torch(call.filename)]:
                yield guard.name, calls

    def when_discarded(self, installed: CodeType, action: Callable[[], None]) -> None:
        """Run `action` when Dynamo removes this frame's own globals."""
        cache.hide_from_dynamo(action.__code__)  # That can happen inside a compiled function.
        cleanups = getattr(self._graph, "cleanups", None)
        if cleanups is None:
            weakref.finalize(installed, action).atexit = False
        else:
            # Better than watching `installed`, which a later hook may replace with a copy.
            cleanups.append(action)


def graphs_called(code: CodeType, scope: Mapping[str, object], aliased: Iterable[str] = ()) -> dict[str, object]:
    """What the backend returned for each graph that transformed code calls, by the graph's short name.

    `aliased` are Dynamo's names that the code spells in some other way.
    """
    names = (*_names_in(code), *aliased)
    return {stable_name(name): scope[name] for name in names if is_graph(name) and name in scope}


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)
