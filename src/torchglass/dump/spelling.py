"""Spells the values that Dynamo guards as the user would: `self.layers[0].weight`."""

from __future__ import annotations

import functools
import keyword
import re
from collections.abc import Callable, Iterable


class Rewrite:
    def __init__(self, clue: str, pattern: str, replacement: str | Callable[[re.Match[str]], str]) -> None:
        self.clue = clue
        """Text that every match has. It spares most searches, and a model has thousands of guards."""
        self.apply = functools.partial(re.compile(pattern).sub, replacement)


_NAME = rf"(?!(?:{'|'.join(keyword.kwlist)})')([^\W\d]\w*)"
_VALUES = (
    Rewrite("__builtins_dict__", r"\bG\['__builtins_dict__\w*'\]\['(\w+)'\]", r"\1"),
    Rewrite("__import_", r"\bG\['__import_(\w+)'\]", lambda match: match[1].replace("_dot_", ".")),
    Rewrite("G['", r"\bG\['(\w*?)_\d{7,}_c\d+'\]", lambda match: match[1] or "__object"),
    Rewrite("['", rf"\b[LG]\['{_NAME}'\]", lambda match: match[1]),
    Rewrite("._", rf"\._(?:modules|parameters|buffers)\['{_NAME}'\]", lambda match: f".{match[1]}"),
    Rewrite("._modules", r"\._modules\['(\d+)'\]", r"[\1]"),
    Rewrite("dict(type(", rf"\bdict\((type\([^()]*\)(?:\.__mro__\[\d+\])?)\.__dict__\)\['{_NAME}'\]", r"\1.\2"),
    Rewrite("dict.keys", r"\blist\(dict\.keys\(([^()]*)\)\)", r"list(\1)"),
)


def plain(source: str) -> str:
    return rewritten(source, _VALUES)


def rewritten(text: str, rewrites: Iterable[Rewrite]) -> str:
    for rewrite in rewrites:
        if rewrite.clue in text:
            text = rewrite.apply(text)
    return text
