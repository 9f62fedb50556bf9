"""Sets up a variation in one of the program's processes, before the program starts. It imports no PyTorch."""

from __future__ import annotations

import functools
import importlib
import os
import random
from types import ModuleType
from typing import TYPE_CHECKING

from torchglass import import_hooks
from torchglass.containment import inside as containment
from torchglass.recording import launch
from torchglass.recording.runs import launched_rank
from torchglass.trials import sources
from torchglass.trials.variation import Variation

if TYPE_CHECKING:
    from torchglass.recording.recorder import Recorder

_SEEDERS = {"torch": "manual_seed", "numpy.random": "seed"}


def start() -> None:
    variation = Variation.of_this_process()
    sources.serve(variation.sources)
    if variation.hidden and not os.path.exists(mark := os.path.join(variation.folder, "hidden")):
        open(mark, "w").close()  # A later process would hide what the run itself has written under those names.
        containment.hide(variation.hidden)
    if variation.is_seeded:
        random.seed(seed := launched_rank() or 0)
        for name, function in _SEEDERS.items():
            import_hooks.when_imported(name, functools.partial(_seed, function, seed))
    if variation.imports_dynamo:
        import_hooks.when_imported("torch", _import_dynamo)
    launch.when_begun.append(functools.partial(_attach, variation))


def _import_dynamo(torch: ModuleType) -> None:
    importlib.import_module("torch._dynamo")


def _attach(variation: Variation, recorder: Recorder) -> None:
    from torchglass.trials.calls import CallWatcher, Observer

    observer = importlib.import_module(variation.module).attach(recorder) if variation.module else None
    CallWatcher(variation, recorder, observer or Observer()).attach()


def _seed(function: str, seed: int, module: ModuleType) -> None:
    """Seed a generator as soon as it exists, so that a seed of the program's own comes later and wins."""
    # PyTorch's own function would import Dynamo, before the program has had its say.
    seeder = getattr(module, function)
    getattr(seeder, "__wrapped__", seeder)(seed)
