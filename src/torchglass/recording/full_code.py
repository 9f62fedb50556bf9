"""Renders full_code_for_*: one function's guards, dispatch, transformed code and resume functions."""

from __future__ import annotations

import difflib
import inspect
import itertools
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import CodeType
from typing import TypeVar

from torchglass.decompiler.syntax.names import identifier
from torchglass.dump import outcome, running, stages
from torchglass.dump.history import Compile, Function, History
from torchglass.dump.text import comment
from torchglass.recording.conditions import AS_EARLIER, Conditions

_K = TypeVar("_K")
_V = TypeVar("_V")
_LONG = 25
_MOST_COMPARED = 4
_PREFACE = (
    "Dynamo makes this dispatch in C++, trying the variant that matched last before the others. "
    "In the guards, a size or stride of None is dynamic, `same_object` compares with the "
    "object seen at compile time, and `same_global_state` covers autocast, the default dtype, threads and the like."
)


@dataclass
class Piece:
    """The entry of a function, or one of its resume functions."""

    parameters: list[str]
    """As in a `def`."""
    arguments: list[str]
    """As in a call that passes them all on."""
    uncompiled: tuple[str, str] | None = None
    """A resume function as Dynamo generated it: the name of the `def`, and its text."""
    transformed: dict[int, tuple[str, str]] = field(default_factory=dict)
    """The same for each variant, by its number."""
    guards: dict[int, list[str]] = field(default_factory=dict)
    _whole_guards: dict[int, Conditions] = field(default_factory=dict)
    _whole_code: dict[str, list[str]] = field(default_factory=dict)
    """These two have the latest variants that are shown in full. Later ones are shown by how they differ."""

    def add_guards(self, variant: int, conditions: Conditions) -> None:
        self.guards[variant] = conditions.lines(self._whole_guards)
        if not self.guards[variant][0].startswith(AS_EARLIER):
            _remember(self._whole_guards, variant, conditions)

    def add_code(self, variant: int, name: str, file: str, text: str) -> None:
        lines = text.replace(name, "<name>").splitlines()
        others = self._whole_code if len(lines) > _LONG and not text.startswith("# UNVERIFIED") else {}
        differences = {other: _difference(others[other], lines) for other in reversed(others)}
        nearest = min(differences, key=lambda other: len(differences[other]), default=None)
        if nearest is None or len(differences[nearest]) > len(lines) / 2:
            _remember(self._whole_code, name, lines)
        else:
            heading = comment(f"{name} is in {file}. This is how it differs from {nearest}:")
            text = "\n".join([*heading, *(f"#   {line}" for line in differences[nearest])])
        self.transformed[variant] = name, text

    @classmethod
    def of(cls, code: CodeType) -> Piece:
        names = map(identifier, code.co_varnames)
        positional = [next(names) for _ in range(code.co_argcount)]
        keywords = [next(names) for _ in range(code.co_kwonlyargcount)]
        rest = [f"*{next(names)}"] if code.co_flags & inspect.CO_VARARGS else []
        options = [f"**{next(names)}"] if code.co_flags & inspect.CO_VARKEYWORDS else []
        return cls(
            [*positional, *(rest or (["*"] if keywords else [])), *keywords, *options],
            [*positional, *rest, *(f"{name}={name}" for name in keywords), *options],
        )


@dataclass
class FullCodeFile:
    """The texts that go into one function's file. The rest comes from the `History`."""

    id: int
    file: str
    pieces: dict[int | None, Piece] = field(default_factory=dict)

    def render(self, history: History) -> str:
        function = history.functions[self.id]
        about = f"{function.place.function} ({function.place}), as torch.compile runs it."
        if function.wrapper:
            about += f" Dynamo compiled it through its wrapper ({function.wrapper})."
        blocks = ["\n".join([*comment(about), *comment(_notice(function)), "#", *comment(_PREFACE)])]
        for key in function.pieces:
            blocks += self._blocks(key, function, history)
        return "\n\n\n".join(block.rstrip("\n") for block in blocks) + "\n"

    def _blocks(self, key: int | None, function: Function, history: History) -> Iterator[str]:
        piece, compiles = self.pieces[key], function.pieces[key]
        own_name = identifier(function.place.function.rpartition(".")[2])
        names = history.resume_names.get(key) or [own_name if key is None else f"{own_name}_resumed_{key}"]
        arguments = ", ".join(piece.arguments)
        body = [
            line for number, compile in enumerate(compiles) for line in self._variant(piece, number, compile, arguments)
        ]
        if compiles:
            body += comment("Otherwise Dynamo compiles another variant, or, where it cannot, runs the code as it is.")
        else:
            body += comment(outcome.NOT_COMPILED)
        body += _wrapped(
            f"return {piece.uncompiled[0] if piece.uncompiled else 'compile_or_run_original'}({arguments})"
        )
        yield f"# {f' {history.title(key)} ':-^110}"
        yield "\n".join([*_wrapped(f"def {names[0]}({', '.join(piece.parameters)}):"), *(f"    {row}" for row in body)])
        if names[1:]:
            yield " = ".join([*names[1:], names[0]])
        yield from (text for _, text in piece.transformed.values())
        if piece.uncompiled:
            yield piece.uncompiled[1]

    def _variant(self, piece: Piece, number: int, compile: Compile, arguments: str) -> Iterator[str]:
        assert compile.started is not None
        yield from comment(f"Variant {number}, compile {compile.started.label}.")
        for reason in outcome.recompile_reasons(compile, 1):
            yield from comment(f"Compiled because a guard failed in {reason}")
        if number not in piece.transformed:
            yield from comment(f"{outcome.why_no_code(compile)}.")
            return
        called = compile.transformed.graphs if compile.transformed else ()
        for artifact in compile.artifacts:
            if artifact.stage == stages.CAPTURED.name and artifact.graph in called:
                yield from comment(f"Its {artifact.graph} is the graph in {artifact.file}.")
        yield "if ("
        yield from (f"    {line}" for line in piece.guards.get(number, ["guards_that_were_not_recorded()"]))
        yield "):"
        yield from _wrapped(f"    return {piece.transformed[number][0]}({arguments})")


def _remember(recent: dict[_K, _V], key: _K, value: _V) -> None:
    recent[key] = value
    if len(recent) > _MOST_COMPARED:
        del recent[next(iter(recent))]


def _difference(old: list[str], new: list[str]) -> list[str]:
    lines = itertools.islice(difflib.unified_diff(old, new, n=0, lineterm=""), 2, None)
    return [f"{line[0]} {line[1:].strip()}" for line in lines if not line.startswith("@@")]


def _notice(function: Function) -> str:
    frames = (compile.transformed for compiles in function.pieces.values() for compile in compiles)
    first = next((frame.file for frame in frames if frame and not frame.unverified), None)
    if first is None:
        return "This file is for reading, and does not run. No other file for this function runs either."
    return (
        f"This file is for reading, and does not run. {first} does, and so does the file of each other "
        f"`__transformed_code` function below, {running.WHERE}."
    )


def _wrapped(statement: str) -> list[str]:
    """Breaks a `def` or a call between its arguments."""
    head, _, arguments = statement.partition("(")
    indent = " " * (len(head) - len(head.lstrip()) + 8)
    return textwrap.wrap(arguments, 112, initial_indent=f"{head}(", subsequent_indent=indent, break_long_words=False)
