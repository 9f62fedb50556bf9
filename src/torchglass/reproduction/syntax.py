"""Writes values, calls and functions as Python source."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import torch

from torchglass.dump.text import one_line
from torchglass.formats.stacks import Place

_NAMED = (bool, int, str, bytes, type(None), torch.dtype, torch.layout, torch.memory_format)


class Statement(NamedTuple):
    code: str
    origin: str = ""
    """The user's line that it comes from, with its place."""
    remark: str = ""


def origin(place: Place | None, is_backward: bool = False) -> str:
    return one_line(f"{'The backward of ' if is_backward else ''}{place}: {place.code}", 110) if place else ""


def function(name: str, parameters: Iterable[str], statements: Iterable[Statement]) -> str:
    """Return a definition in which each of the user's lines is a comment above its statements."""
    lines, heading = [f"def {name}({', '.join(parameters)}):"], ""
    for statement in statements:
        if statement.origin not in (heading, ""):
            lines.append(f"    # {(heading := statement.origin)}")
        code = f"{statement.code}  # {statement.remark}" if statement.remark else statement.code
        lines += [f"    {line}" for line in code.splitlines()]
    return "\n".join(lines)


def literal(value: Any, other: Callable[[Any], str] = repr) -> str:
    """Return an expression for a value. `other` spells whatever in it is neither a container nor a constant."""
    if isinstance(value, list | tuple):
        items = ", ".join(literal(each, other) for each in value)
        return f"[{items}]" if isinstance(value, list) else f"({items}{',' if len(value) == 1 else ''})"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{literal(key, other)}: {literal(each, other)}' for key, each in value.items())}}}"
    if isinstance(value, slice):
        return f"slice{literal((value.start, value.stop, value.step), other)}"
    if isinstance(value, torch.device):
        return f"torch.device({str(value)!r})"
    if isinstance(value, float):
        return repr(float(value)) if math.isfinite(value) else f"float('{value}')"
    if isinstance(value, complex):
        return f"complex{literal((value.real, value.imag))}"
    return "..." if value is ... else repr(value) if type(value) in _NAMED else other(value)


def call(callee: str, args: Sequence[Any], kwargs: Mapping[str, Any], other: Callable[[Any], str] = repr) -> str:
    named = (f"{name}={literal(each, other)}" for name, each in kwargs.items())
    return f"{callee}({', '.join([*(literal(each, other) for each in args), *named])})"
