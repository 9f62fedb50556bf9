"""Finds the first stage of Inductor's pipeline that fails.

The caller compiles the graph by each plan that the search asks for, and says whether that fails.
"""

from __future__ import annotations

import bisect
import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from torchglass.reproduction.graphs import Position


class Plan(NamedTuple):
    """Says how much of the pipeline a compile has. What is left of the graph runs eagerly."""

    passes: float = math.inf
    lowerings: float | None = None
    """How many operations get generated code. With None, no code is generated at all."""
    decomposes: bool = True


@dataclass
class Pass:
    group: str
    name: str | None = None
    """None stands for all the passes of the group that PyTorch gives no name."""
    function: str | None = None
    """For a pass that is not PyTorch's."""
    changed: bool = True


class Lowering(NamedTuple):
    operator: str
    position: Position


class Attempt(NamedTuple):
    fails: bool
    passes: Sequence[Pass] = ()
    lowerings: Sequence[Lowering] = ()
    """Those that the compile came across, in order, like `passes`."""


class Found(NamedTuple):
    stage: Literal["aot", "decomposition", "pass", "kernel"]
    wrong: Plan
    """The shortest plan that fails."""
    right: Plan | None = None
    """The plan before it, unless only eager is right."""
    by: Pass | None = None
    lowering: Lowering | None = None


def first_failing(attempt: Callable[[Plan], Attempt], may_generate_code: bool = True) -> Found | None:
    """Return None if no plan fails, which points to a cache or to CUDA graphs."""
    attempt = functools.cache(attempt)
    if (whole := attempt(Plan())).fails:
        counts = [0, *(number for number, step in enumerate(whole.passes, 1) if step.changed)]
        plans = [*(Plan(count) for count in counts[:-1]), Plan()]
        if index := _first(plans, attempt):
            return Found("pass", plans[index], plans[index - 1], by=whole.passes[counts[index] - 1])
        plain = Plan(0, decomposes=False)
        return Found("aot", plain) if attempt(plain).fails else Found("decomposition", plans[0], plain)
    if may_generate_code and (whole := attempt(last := Plan(lowerings=math.inf))).fails:
        plans = [*(Plan(lowerings=count) for count in range(len(whole.lowerings))), last]
        index = _first(plans, attempt)
        return Found("kernel", plans[index], lowering=whole.lowerings[index - 1] if index else None)
    return None


def _first(plans: Sequence[Plan], attempt: Callable[[Plan], Attempt]) -> int:
    """Bisect, knowing that the last plan fails."""
    return bisect.bisect_left(plans[:-1], True, key=lambda plan: attempt(plan).fails)
