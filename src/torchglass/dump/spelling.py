"""Spells the values that Dynamo guards as the user would: `self.layers[0].weight`."""

from __future__ import annotations

import keyword
import re
from collections.abc import Callable

Rewrite = tuple[str, str | Callable[[re.Match[str]], str]]

_NAME = rf"(?!(?:{'|'.join(keyword.kwlist)})')([^\W\d]\w*)"
VALUES: tuple[Rewrite, ...] = (
    (r"\bG\['__builtins_dict__\w*'\]\['(\w+)'\]", r"\1"),
    (r"\bG\['__import_(\w+)'\]", lambda match: match[1].replace("_dot_", ".")),
    (r"\bG\['(\w*?)_\d{7,}_c\d+'\]", lambda match: match[1] or "__object"),
    (rf"\b[LG]\['{_NAME}'\]", r"\1"),
    (rf"\._(?:modules|parameters|buffers)\['{_NAME}'\]", r".\1"),
    (r"\._modules\['(\d+)'\]", r"[\1]"),
    (rf"\bdict\((type\([^()]*\)(?:\.__mro__\[\d+\])?)\.__dict__\)\['{_NAME}'\]", r"\1.\2"),
    (r"\blist\(dict\.keys\(([^()]*)\)\)", r"list(\1)"),
)
_COMPILED = [(re.compile(pattern), replacement) for pattern, replacement in VALUES]


def plain(source: str) -> str:
    for pattern, replacement in _COMPILED:
        source = pattern.sub(replacement, source)
    return source
