"""Defines places in a program, and parses the tracebacks in which PyTorch names them."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass

from torchglass.formats.files import is_library, is_standard

ENTRY = re.compile(r'^  File "(.*)", line (\d{1,9}), in (.*)(?:\n    (.*))?', re.MULTILINE)
_ON_WINDOWS = re.compile(r"[A-Za-z]:[\\/]|\\\\")

_titles: dict[str, str] = {}


@dataclass(frozen=True)
class Place:
    """A line of source. Events hold these, so the rules of `dump.events` apply to its fields."""

    file: str
    line: int
    function: str = ""
    code: str = ""

    def __str__(self) -> str:
        if title := _titles.get(self.file):
            return f"{title}, line {self.line}"
        # FX names its code "<eval_with_key>.3 from /some/file.py:9 in forward", which is not that file.
        name = self.file.split()[0] if self.file.startswith("<eval") else self.file.replace("\\", "/").split("/")[-1]
        return f"{name}:{self.line}"


Stack = tuple[Place, ...]
"""Outermost call first."""


def give_title(file: str, title: str) -> None:
    """Have a file go by a title, as a notebook's cell does. Its name is a hash that means nothing to the user."""
    _titles[file] = title


def absolute(file: str) -> str:
    """Complete a relative path. One from another kind of system is left as it is, with forward slashes."""
    is_foreign = file.startswith("/") if os.name == "nt" else _ON_WINDOWS.match(file)
    return file if file.startswith("<") else file.replace("\\", "/") if is_foreign else os.path.abspath(file)


def parse_stack(traceback: str) -> Stack:
    """Return the calls of a traceback, which may stand among other text."""
    entries = ENTRY.findall(traceback)
    return tuple(Place(absolute(file), int(line), function, code.strip()) for file, line, function, code in entries)


def nearest_of_user(stack: Stack) -> Place | None:
    """Return the innermost line that is the user's or, failing that, one of a library such as transformers."""
    for foreign in (is_library, is_standard):
        if place := next((place for place in reversed(stack) if not foreign(place.file)), None):
            return place
    return None
