"""Spells the parts of a script that needs only PyTorch, for the reproducers of the checks and for `reduce`."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import torch

from torchglass.dump.text import one_line
from torchglass.formats.stacks import Place

_NAMED = (bool, int, str, bytes, type(None), torch.dtype, torch.layout, torch.memory_format)
_FULL_PRECISION = ("none", "ieee")


class Statement(NamedTuple):
    code: str
    origin: str = ""
    """The user's line that it comes from, with its place."""


def origin(place: Place | None, is_backward: bool = False) -> str:
    return one_line(f"{'The backward of ' if is_backward else ''}{place}: {place.code}", 110) if place else ""


def function(name: str, parameters: Iterable[str], statements: Iterable[Statement]) -> str:
    """Return a definition in which each of the user's lines is a comment above its statements."""
    lines, heading = [f"def {name}({', '.join(parameters)}):"], ""
    for statement in statements:
        if statement.origin not in (heading, ""):
            lines.append(f"    # {(heading := statement.origin)}")
        lines += [f"    {line}" for line in statement.code.splitlines()]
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


def random_tensor(shape: Sequence[int], dtype: torch.dtype, low: float, high: float, options: str) -> str:
    """Return an expression for random numbers from `low` to `high`. `options` follows the shape, with its comma."""
    if low == high:
        return f"torch.full({tuple(shape)}, {literal(low)}{options})"
    if not (dtype.is_floating_point or dtype.is_complex):
        return f"torch.randint({int(low)}, {min(int(high) + 1, 2**63 - 1)}, {tuple(shape)}{options})"
    if (low, high) in ((0, 1), (-math.inf, math.inf)):
        return f"torch.{'randn' if low else 'rand'}({tuple(shape)}{options})"
    return f"torch.empty({tuple(shape)}{options}).uniform_({low:.3g}, {high:.3g})"


def assertion(allowed: float) -> str:
    """Return the statement that compares `actual` with `expected`. `allowed` is an error that rounding explains."""
    return f"torch.testing.assert_close(actual, expected, rtol=0, atol={allowed:.3g}, equal_nan=True)"


def arithmetic_settings() -> list[str]:
    """Return statements that make another process round as this one does now, as with TF32."""
    reductions = (f"allow_{each}_reduced_precision_reduction" for each in ("fp16", "bf16"))
    matmul = torch.backends.cuda.matmul
    lines = [f"torch.backends.cuda.matmul.{name} = False" for name in reductions if not getattr(matmul, name)]
    if torch.are_deterministic_algorithms_enabled():
        only_warns = torch.is_deterministic_algorithms_warn_only_enabled()
        lines.append(f"torch.use_deterministic_algorithms(True{', warn_only=True' if only_warns else ''})")
    try:
        precision, allows_tf32 = torch.get_float32_matmul_precision(), torch.backends.cudnn.allow_tf32
    except RuntimeError:  # These raise once the program has used `fp32_precision`, their successor.
        return [*lines, *_precisions()]
    lines += [] if precision == "highest" else [f"torch.set_float32_matmul_precision({precision!r})"]
    return lines + ([] if allows_tf32 else ["torch.backends.cudnn.allow_tf32 = False"])


def _precisions() -> Iterable[str]:
    for path in ("cuda.matmul", "cudnn.conv", "cudnn.rnn", "mkldnn.matmul", "mkldnn.conv", "mkldnn.rnn"):
        library, kind = path.split(".")
        value = getattr(getattr(torch.backends, library), kind).fp32_precision
        if value not in (("tf32",) if library == "cudnn" else _FULL_PRECISION):
            yield f"torch.backends.{path}.fp32_precision = {value!r}"
