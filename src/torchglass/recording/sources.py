"""Turns a transformed frame into a file, and that file into code that can run in the frame's place."""

from __future__ import annotations

import builtins
import itertools
import linecache
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import CodeType
from typing import Any

from torchglass.decompiler.headroom import headroom
from torchglass.decompiler.pipeline import decompile_code
from torchglass.decompiler.source import Source, Style
from torchglass.decompiler.verify.recompile import recompile
from torchglass.dump.edits import Generated
from torchglass.dump.events import Place
from torchglass.dump.source_files import source_line
from torchglass.dump.text import comment, one_line
from torchglass.dynamo.resume_lines import true_line
from torchglass.recording.artifacts import ArtifactFile
from torchglass.recording.identity import ByCode
from torchglass.recording.outline import Outline

_constant_numbers = itertools.count()  # Frames share their module's globals, so the count is per process.


class Namer:
    """Chooses the global names that one frame's source adds, clear of every name that is in use there."""

    def __init__(self, scope: Mapping[str, Any], code: CodeType) -> None:
        self._scope = scope
        self._taken = {*code.co_names, *code.co_varnames, *code.co_freevars, *code.co_cellvars}
        self._constants: dict[int, tuple[object, str]] = {}

    def unused(self, name: str) -> str:
        while name in self._scope or name in self._taken or hasattr(builtins, name):
            name += "_"
        self._taken.add(name)
        return name

    def constant(self, value: object) -> str:
        if id(value) not in self._constants:
            self._constants[id(value)] = value, self.unused(f"__const_{next(_constant_numbers)}")
        return self._constants[id(value)][1]


@dataclass(frozen=True)
class Listing:
    """Decompiled source with comments that quote the user's lines."""

    source: Source
    text: str
    lines: dict[int, int]
    """For a line of `text`, the user's line."""


def listing(code: CodeType, style: Style, header: str, *, with_outline: bool = False) -> Listing:
    source = decompile_code(code, style)
    rows = list(enumerate(source.text.rstrip("\n").split("\n"), 1))
    out = [rows.pop(0)[1]] if source.unverified else []
    out += comment(header)
    if source.unverified:
        out += comment("This text does not run, and cannot be made to: Dynamo's bytecode does.")
    headings = {}
    if with_outline and not source.unverified:
        with headroom():
            outline = Outline(source.text, source.name)
        out += outline.summary()
        headings = outline.headings()
    lines, quoted = {}, None
    for number, row in rows:
        indent = row[: len(row) - len(row.lstrip())]
        if number in headings:
            out.append(indent + headings[number])
        if (line := source.lines.get(number)) is not None:
            line = true_line(code.co_filename, code.co_name, line)
            if line not in (quoted, code.co_firstlineno if quoted is None else None):
                out.append(f"{indent}# {quote(place_in(code, line))}")
                quoted = line
            lines[len(out) + 1] = line
        out.append(row)
    return Listing(source, "\n".join(out) + "\n", lines)


def place_in(code: CodeType, line: int) -> Place:
    return Place(code.co_filename, line, code.co_name, source_line(code.co_filename, line))


def quote(place: Place) -> str:
    return one_line(f"{place}: {place.code}" if place.code else str(place), 110)


@dataclass(frozen=True)
class About:
    """Where a compiled frame stands in its dump."""

    title: str
    variant: int
    full_code: str
    artifacts: Sequence[ArtifactFile]
    """Those of its graphs and kernels that run."""


@dataclass(frozen=True)
class SourceFile:
    """A file of transformed code in a dump. It holds nothing of the program's alive."""

    generated: Generated
    about: About
    lines: Mapping[int, int]
    """For a line of the generated text, the user's line."""
    name: str
    unverified: str | None
    aliases: Mapping[str, str]
    constants: Mapping[str, int]
    """The id() of each constant that the bytecode holds for us. One may be the module's globals."""
    helpers: Mapping[str, object]
    """The constants that only the text has, such as the class `slice`."""

    @classmethod
    def of(
        cls, generated: Generated, about: About, made: Listing, aliases: Mapping[str, str], code: CodeType
    ) -> SourceFile:
        source, held = made.source, set(map(id, _constants_of(code)))
        constants = {name: id(value) for name, value in source.constants.items() if id(value) in held}
        helpers = {name: value for name, value in source.constants.items() if name not in constants}
        return cls(generated, about, made.lines, source.name, source.unverified, aliases, constants, helpers)

    def compile(self, text: str, path: Path, like: CodeType) -> CodeType:
        linecache.checkcache(str(path))  # An earlier recording may have had other text under this name.
        return recompile(text, str(path), self.name, like)

    def bind(self, like: CodeType, scope: dict[str, Any]) -> Callable[[], None]:
        """Add the names that the text needs to the frame's globals. Returns what removes them."""
        constants = {id(value): value for value in _constants_of(like)}
        values = {**self.helpers, **{name: constants[key] for name, key in self.constants.items()}}
        values |= {alias: scope[name] for name, alias in self.aliases.items()}
        if taken := sorted(values.keys() & scope.keys()):
            raise NameError(f"the program has a global of its own named {taken[0]}")
        scope.update(values)
        bound = {name: id(value) for name, value in values.items()}

        def unbind() -> None:
            for name, key in bound.items():
                if name in scope and id(scope[name]) == key:
                    del scope[name]

        return unbind


def _constants_of(value: object) -> Iterator[object]:
    yield value
    if type(value) is CodeType:
        yield from _constants_of(tuple(value.co_consts))
    elif type(value) is slice:
        yield from _constants_of((value.start, value.stop, value.step))
    elif type(value) is tuple or type(value) is frozenset:
        for item in value:
            yield from _constants_of(item)


RECORDED: ByCode[SourceFile] = ByCode()
"""The file for each code object that a recording of this process left in Dynamo's cache. `debug()` starts here."""
