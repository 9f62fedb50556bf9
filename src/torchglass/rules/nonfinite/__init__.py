"""The rules for a NaN or an Inf."""

from __future__ import annotations

from typing import NamedTuple

from torchglass.dump.checks import Link, Mismatch, NonFinite

RULES = (
    "backward-autocast",
    "nonfinite-only-compiled",
    "nonfinite-untraced",
    "nonfinite-input",
    "nonfinite-mask",
    "nonfinite-result",
)


class TracedValue(NamedTuple):
    event: NonFinite
    origin: Link
    """The link of the chain that is to blame."""


class CompiledOnly(NamedTuple):
    event: Mismatch
    stage: str
    """The part of the compiler that gives a NaN or an Inf where eager has none."""
