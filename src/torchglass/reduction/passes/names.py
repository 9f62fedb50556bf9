"""This pass shortens names. It runs once, after all others."""

from __future__ import annotations

import itertools

from torchglass.reduction.shrinker import Shrinker
from torchglass.reproduction.inputs import View, Wrapper


def shorten_names(shrinker: Shrinker) -> None:
    """Dynamo names a parameter by its whole path. Those names are long, and tell more of the model than is needed."""
    script = shrinker.best()[0]
    free = (name for number in itertools.count() if script.unused_name(name := f"x{number}") == name)
    names = dict(zip(script.parameters, free, strict=False))
    for name, each in reversed(script.inputs.items()):
        parts = each.inner if isinstance(each, Wrapper) else {"memory": each.base} if isinstance(each, View) else {}
        names |= {part: script.unused_name(f"{names[name]}_{role.strip('_')}") for role, part in parts.items()}
    shrinker.attempt(script.renamed(names))
