"""Puts data, scripts and styles into one HTML file that needs nothing else."""

from __future__ import annotations

import base64
import functools
import hashlib
import json
import re
import zlib
from collections.abc import Iterator, Sequence
from importlib import resources
from typing import Any

import jinja2

_IMPORT = re.compile(r'^import (\{[^}]*\}) from "\./([\w-]+)\.js";$', re.MULTILINE)
_EXPORT = re.compile(r"^export ((?:async )?(?:function\*?|class|const) (\w+))", re.MULTILINE)
_LEVEL = 3
"""Of compression. Higher levels take twice as long and save a tenth."""


class Blobs:
    """Texts that the page unpacks when it needs them. Each is kept once, and known by its number."""

    def __init__(self) -> None:
        self._numbers: dict[bytes, int] = {}
        self._packed: list[bytes] = []

    def add(self, text: str) -> int:
        data = text.encode(errors="replace")
        number = self._numbers.setdefault(hashlib.sha256(data).digest(), len(self._packed))
        if number == len(self._packed):
            self._packed.append(zlib.compress(data, _LEVEL))
        return number

    def add_json(self, value: object) -> int:
        return self.add(json.dumps(value, separators=(",", ":"), check_circular=False))

    def __iter__(self) -> Iterator[str]:
        return (base64.b64encode(packed).decode() for packed in self._packed)


def render(title: str, entry: str, styles: Sequence[str], data: dict[str, Any], blobs: Blobs) -> Iterator[str]:
    """The page, in pieces. `entry` is the module that builds it from `data`."""
    script = _bundle(entry)
    return (
        jinja2.Environment(autoescape=True)
        .from_string(_asset("page.html"))
        .generate(
            title=title.encode(errors="replace").decode(),
            style="\n".join(_asset(f"{name}.css") for name in styles),
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
            data=data,
            blobs=blobs,
        )
    )


@functools.cache
def _bundle(entry: str) -> str:
    """The modules that `entry` needs, each in a scope of its own: a page that is a file cannot import."""
    scopes: dict[str, str] = {}

    def include(module: str) -> None:
        if module not in scopes:
            text = _asset(f"{module}.js")
            for _, needed in _IMPORT.findall(text):
                include(needed)
            exports = ", ".join(name for _, name in _EXPORT.findall(text))
            body = _EXPORT.sub(r"\1", _IMPORT.sub(r'const \1 = modules["\2"];', text))
            scopes[module] = f'modules["{module}"] = (() => {{\n{body}return {{ {exports} }};\n}})();'

    include(entry)
    return "\n".join(["const modules = {};", *scopes.values()])


def _asset(name: str) -> str:
    return (resources.files(__package__) / "assets" / name).read_text(encoding="utf-8")
