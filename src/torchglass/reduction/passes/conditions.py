"""These passes simplify how the graph is compiled and called."""

from __future__ import annotations

import torch

from torchglass.reduction.shrinker import Shrinker
from torchglass.reproduction.script import Script
from torchglass.rules.workarounds import STAGES

_FEW = 8
"""So many inputs are worth a trial each."""


def use_an_earlier_backend(shrinker: Shrinker) -> None:
    """Try the backends before this one. If the fault shows without Inductor, every later trial is quicker too."""
    name = shrinker.script.backend_name
    if shrinker.rounds == 1 and name in (backends := (*STAGES, "inductor")):
        shrinker.first_of(shrinker.script.with_backend(each) for each in backends[: backends.index(name)])


def make_one_call(shrinker: Shrinker) -> None:
    shrinker.first_of(shrinker.script.but(calls=calls) for calls in range(1, shrinker.script.calls))


def stop_comparing(shrinker: Shrinker) -> None:
    if shrinker.verdict.check is None:
        shrinker.attempt(shrinker.script.but(compares=False))


def drop_the_backward(shrinker: Shrinker) -> None:
    def without_gradients(*names: str) -> Script:
        script = shrinker.script
        return script.with_inputs({name: script.inputs[name].but(requires_grad=False) for name in names})

    learners = [name for name, each in shrinker.script.inputs.items() if each.requires_grad]
    if learners and not shrinker.attempt(without_gradients(*learners)):
        shrinker.attempt(shrinker.script.but(has_backward=False))
        for name in learners if len(learners) <= _FEW else ():
            shrinker.attempt(without_gradients(name))


def drop_settings(shrinker: Shrinker) -> None:
    if shrinker.attempt(shrinker.script.but(contexts=(), arguments=(), settings=(), default_dtype=torch.float32)):
        return
    shrinker.attempt(shrinker.script.but(default_dtype=torch.float32))
    for field in ("contexts", "arguments", "settings"):
        for dropped in getattr(shrinker.script, field):
            kept = tuple(each for each in getattr(shrinker.script, field) if each != dropped)
            shrinker.attempt(shrinker.script.but(**{field: kept}))
