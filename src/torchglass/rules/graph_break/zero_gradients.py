"""Keeps an edit of a branch from giving a value a zero gradient where it had none.

An optimizer with momentum or weight decay tells the two apart, and zero becomes NaN at an infinite derivative.
"""

from __future__ import annotations

from typing import NamedTuple

from torchglass.analysis import NotApplicable
from torchglass.analysis.branches import Branch
from torchglass.rules.context import Context

_LATER = "if you train it later, a value that had no gradient on a path gets a zero gradient"


class Precaution(NamedTuple):
    checks: tuple[str, ...] = ()
    """The statements that go before the new code."""
    caveat: str = ""


def precaution(branch: Branch, context: Context, zeroed: set[str]) -> Precaution:
    """`zeroed` has the values that could get a zero gradient. Raises `NotApplicable`."""
    if not (zeroed and context.takes_gradients):
        return Precaution(caveat=_LATER if zeroed else "")
    if others := zeroed - branch.needing_no_gradient(zeroed):
        raise NotApplicable(f"on one of its paths, {min(others)} could get a zero gradient in place of none")
    names = sorted(zeroed)
    checks = tuple(f"torch._check(not {name}.requires_grad)" for name in names)
    return Precaution(checks, f"it raises if {' or '.join(names)} needs a gradient, or is not a tensor")
