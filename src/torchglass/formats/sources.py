"""Spells Dynamo's sources, its names for the program's values, as the user would: `self.layers[0].weight`."""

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


LOOKUP = r"""[^\W\d](?:[\w.]|\[(?:'[^']*'|"[^"]*"|[^\[\]])*\]|\((?:[^() ]|\([^() ]*\))*\))*"""
"""The pattern of an expression such as `self.layers[0].sizes['a b']` or `list(d)[0]`."""

_LOCAL = re.compile(r"\bL\['(\w+)'\]")
_ADDRESS = re.compile(r" \(id=0x\w+\)| at 0x[0-9a-fA-F]+|, \d{9,}(?=\))")
_PLUMBING = re.compile(
    r"\b[LG]\[|\w+\(|__import_\w+|\._(?:modules|parameters|buffers)\b|__(?:self|func|dict)__|cell_contents"
)
_NAME = rf"(?!(?:{'|'.join(keyword.kwlist)})')([^\W\d]\w*)"
_VALUES = (
    Rewrite("__builtins_dict__", r"\bG\['__builtins_dict__\w*'\]\['(\w+)'\]", r"\1"),
    Rewrite("__import_", r"\bG\['__import_(\w+)'\]", lambda match: match[1].replace("_dot_", ".")),
    Rewrite("G['", r"\bG\['(\w*?)_\d{7,}_c\d+'\]", lambda match: match[1] or "__object"),
    Rewrite("['", rf"\b[LG]\['{_NAME}'\]", lambda match: match[1]),
    Rewrite(".__dict__", r"\.__dict__\['(_modules|_parameters|_buffers)'\]", r".\1"),
    Rewrite("._", rf"\._(?:modules|parameters|buffers)\['{_NAME}'\]", lambda match: f".{match[1]}"),
    Rewrite("._modules", r"\._modules\['(\d+)'\]", r"[\1]"),
    Rewrite("dict(type(", rf"\bdict\((type\([^()]*\)(?:\.__mro__\[\d+\])?)\.__dict__\)\['{_NAME}'\]", r"\1.\2"),
    Rewrite("dict.keys", r"\blist\(dict\.keys\(([^()]*)\)\)", r"list(\1)"),
)


def plain(source: str) -> str:
    return rewritten(source, _VALUES)


def plain_path(source: str) -> str:
    """Spell a text that is only a path. FX writes `layers.0` there, where a guard has `layers[0]`."""
    return re.sub(r"\.(\d+)\b", r"[\1]", plain(source))


def names_in(source: str) -> list[str]:
    """Return the user's parts of a source. `L['self']._modules['fc'].bias` gives "self", "fc" and "bias"."""
    return re.findall(r"\w*[^\W_]\w*", _PLUMBING.sub(" ", source))


def bare_locals(text: str) -> str:
    """Drop the `L[...]` around each local variable, and keep the rest as Dynamo evaluates it."""
    return _LOCAL.sub(r"\1", text)


def without_addresses(text: str) -> str:
    """Drop the addresses of objects, which differ from run to run."""
    return _ADDRESS.sub("", text)


def rewritten(text: str, rewrites: Iterable[Rewrite]) -> str:
    for rewrite in rewrites:
        if rewrite.clue in text:
            text = rewrite.apply(text)
    return text
