"""Writes the two texts of a script that calls `torch.compile`: the user's, and the part of it that a trial runs."""

from __future__ import annotations

from typing import NamedTuple

from torchglass.reduction.output import DATA_PATH
from torchglass.reproduction import listing
from torchglass.reproduction.inputs import TensorInput
from torchglass.reproduction.script import Script

LOAD = "_load_inputs"
"""A trial gives its script a function of this name, so that no data file is written for it."""


class Check(NamedTuple):
    """The result that is wrong."""

    expression: str
    assertion: str
    """A statement about `actual` and `expected`, which fails."""


def for_a_trial(script: Script) -> str:
    """Return the definitions alone. `run` returns all that can be wrong, each under the expression for it."""
    results = ["outputs", *(name for name in script.parameters if isinstance(script.inputs[name], TensorInput))]
    results += [f"{leaf}.grad" for leaf in listing.leaves_of(script).values() if script.has_backward]
    return listing.definitions(script, f"{LOAD}()", f"{{{', '.join(f'{each!r}: {each}' for each in results)}}}")


def identity(script: Script) -> tuple[object, ...]:
    """Return what two scripts have in common if a trial cannot tell them apart."""
    stored = tuple(each.but(memory=0) for each in script.stored.values())
    return for_a_trial(script), compile_call(script), stored, script.calls, script.compares


def for_the_user(script: Script, check: Check | None) -> str:
    result, assertion = check or ("", None)
    head = listing.definitions(script, listing.loading(DATA_PATH.format(suffix=".pt")), result)
    return f"{head}\n\n{listing.comparison(script, compile_call(script), assertion)}"


def compile_call(script: Script, backend: str | None = None) -> str:
    arguments = [listing.names_of(script)[0], f"backend={backend or script.backend.code}", *script.arguments]
    return f"torch.compile({', '.join(arguments)})"
