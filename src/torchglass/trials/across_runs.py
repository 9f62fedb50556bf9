"""Compares the results of each function's first calls with an earlier run's. That serves where no trial can."""

from __future__ import annotations

import os
import pickle
from pathlib import Path

import torch

from torchglass import saving
from torchglass.dump.measurements import ResultsDiffer, Tried
from torchglass.formats.stacks import Place
from torchglass.recording.runs import launched_rank
from torchglass.recording.watcher import distributed_rank
from torchglass.tensors.stores import IN_MEMORY, Store
from torchglass.trials import outcomes, requests, surroundings
from torchglass.trials.outcomes import RESULT, Key, Outcome

_CALLS = 3


class FirstResults:
    def __init__(self, folder: Path, earlier: str) -> None:
        """`earlier` is the folder of the run to compare with. If it is empty, this run's results are saved."""
        self._folder, self._earlier = folder, earlier
        self._order: dict[Place, int] = {}
        self._answer = requests.Answer()

    def add(self, function: Place, number: int, result: object) -> None:
        if number > _CALLS or surroundings.why_not_here():
            return
        # An edit moves lines, so a function goes by its turn.
        turn, rank = self._order.setdefault(function, len(self._order)), distributed_rank() or launched_rank() or 0
        name = f"result_{rank}_{turn}_{number}"
        with torch._C.DisableTorchFunction():
            leaves = dict(outcomes.leaves_of(result, Key(RESULT, "result"), {}))
            sizes = [
                leaf.value.numel() * leaf.value.itemsize for leaf in leaves.values() if torch.is_tensor(leaf.value)
            ]
            if not sizes or sum(sizes) > IN_MEMORY:
                return
            outcome = Outcome(leaves).kept(Store())
        if not self._earlier:
            saving.replace(self._folder / name, lambda stream: torch.save(outcome, stream))
        elif (file := Path(self._earlier, name)).exists():
            expected = torch.load(file, weights_only=False)  # Our own run wrote it.
            self._answer.add([Tried(function, number, is_compared=True)])
            for key, how in list(outcomes.differences(outcome, expected, {}).items())[:1]:
                how = how.replace("where eager has", "where the first run had")
                self._answer.add([ResultsDiffer(function, number, how, what=key.words)])
            saving.replace(self._folder / f"{os.getpid()}.across", pickle.dumps(self._answer))
