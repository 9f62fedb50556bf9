"""Compares the results of a call with those of its replay."""

from __future__ import annotations

import functools
import itertools
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from torchglass import tensors
from torchglass.numerics.replay import stepper
from torchglass.numerics.replay.calls import Call, Results
from torchglass.numerics.replay.stepper import Slot, Stepper
from torchglass.reproduction.baseline import Baseline, HonestRun
from torchglass.tensors import Summary, comparison

_MOST_WRONG = 8


@dataclass(frozen=True)
class WrongResult:
    slot: Slot
    expected: Summary
    actual: Summary
    error: comparison.Difference


class EagerComparator:
    """Compares one call with eager. It replays no more than it takes to decide."""

    def __init__(self, call: Call) -> None:
        self.eager = call.replay()
        self.baseline = Baseline(functools.partial(_rerun, call))

    def differences(self, actual: Results) -> dict[Slot, WrongResult]:
        """Return the first few of these results that rounding does not explain."""
        verdicts = (self._judge(slot, tensor.detach()) for slot, tensor in actual.items() if self._knows(slot))
        return {each.slot: each for each in itertools.islice(filter(None, verdicts), _MOST_WRONG)}

    def _knows(self, slot: Slot) -> bool:
        """A compiler may call an operator more often than eager does, to save memory."""
        return slot in self.eager.results if slot.kind == "operand" else slot not in self.eager.unknown

    def _judge(self, slot: Slot, actual: Tensor) -> WrongResult | None:
        eager = self.eager.results.get(slot)
        if eager is None:  # A gradient that eager has no need to compute.
            eager = torch.zeros_like(actual)
        found = self.baseline.difference(slot, actual, eager)
        return WrongResult(slot, tensors.summarise(eager), tensors.summarise(actual), found) if found else None


class HonestReplay(HonestRun, Stepper):
    def run(self, op: Any, args: Any, kwargs: Any) -> Any:
        return stepper.run(op, args, kwargs)


def _rerun(call: Call, seed: int) -> Results:
    run = HonestReplay(seed)
    return {slot: run.exact(tensor) for slot, tensor in call.replay(stepper=run).results.items()}
