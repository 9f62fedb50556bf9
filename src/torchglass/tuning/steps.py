"""Finds the step among a program's calls, and divides its time."""

from __future__ import annotations

import bisect
import itertools
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable

import torch

from torchglass.profiling import spans
from torchglass.profiling.spans import BACKWARD, COMPILED, FUNCTION, MODULE, OPTIMIZER, STATEMENTS, Part, Span

FEWEST_CALLS = 3
_LEAST_SHARE = 0.01
"""Of a step, for a unit."""
_MOST_INNER_CALLS = 4
"""A function that calls one module more often than this is the loop, and not the step."""
_LEAST_SHARE_OF_A_MODULE = 0.3


def marker(parts: Iterable[Part], kept: Collection[Part]) -> Part | None:
    """Choose the part whose calls count the steps. `kept` has the parts that work on tensors."""
    parts = list(parts)
    repeated = [each for each in parts if each.calls >= FEWEST_CALLS]
    optimizers = [each for each in repeated if each.kind == OPTIMIZER]
    backwards = [each for each in repeated if each.subject is torch.autograd.backward.__code__]
    if training := optimizers or backwards:
        return max(training, key=lambda each: each.calls)
    # An activation that one forward uses three times is no step.
    least = _LEAST_SHARE_OF_A_MODULE * max((each.seconds for each in parts if each.kind == MODULE), default=0)
    for kinds in ((MODULE, COMPILED), (FUNCTION, STATEMENTS)):
        if found := [each for each in repeated if each.kind in kinds and each in kept and each.seconds >= least]:
            return max(found, key=lambda each: each.seconds)
    return None


class Steps:
    """The steady steps of a run, which are all but the first two."""

    def __init__(self, all_spans: Collection[Span], marker: Part) -> None:
        ends = [each.end for each in all_spans if each.part is marker]
        self._ends = ends[1:] if len(ends) > FEWEST_CALLS else ends
        self.count, self.seconds = len(self._ends) - 1, self._ends[-1] - self._ends[0]
        self.spans = [each for each in all_spans if self._ends[0] < each.end <= self._ends[-1]]

    def split(self) -> dict[str, float]:
        return {name: each / self.count for name, each in spans.split(self.spans, self.seconds).items()}

    def units(self, can_repeat: Callable[[Part], bool]) -> dict[Part, list[Span]]:
        """Choose the outermost parts that can be run again, each with the calls that no other of them makes."""
        by_part: defaultdict[Part, list[Span]] = defaultdict(list)
        inner: Counter[tuple[Part, Part]] = Counter()
        for span in self.spans:
            by_part[span.part].append(span)
            if span.part.kind in (MODULE, COMPILED, OPTIMIZER):
                inner.update((each.part, span.part) for each in span.around())
        loops = {outer for (outer, _), calls in inner.items() if calls > _MOST_INNER_CALLS * outer.calls}
        found: dict[Part, list[Span]] = {}
        for part in sorted(by_part, key=lambda part: min(len(list(each.around())) for each in by_part[part])):
            own = [span for span in by_part[part] if not any(each.part in found for each in span.around())]
            # A short call may still be slow once it is compiled, so the program's own compiles always count.
            is_long = part.kind == COMPILED or sum(each.seconds for each in own) >= _LEAST_SHARE * self.seconds
            if own and is_long and part.calls >= FEWEST_CALLS and part not in loops and can_repeat(part):
                found[part] = own
        return found

    def other_seconds(self, units: dict[Part, list[Span]], their_backward: float) -> float:
        """Return the time of a typical step outside the units. `their_backward` is what they add to the backward."""
        outside = [later - earlier for earlier, later in itertools.pairwise(self._ends)]
        backward = [0.0] * self.count
        for span in itertools.chain(*units.values()):
            # A unit that has the marker inside it ends in the next step, and has begun in this one.
            outside[bisect.bisect_left(self._ends, span.end) - 1] -= span.seconds
        for span in self.spans:
            if span.part.kind == BACKWARD and not any(each.part in units for each in span.around()):
                backward[bisect.bisect_left(self._ends, span.end) - 1] += span.seconds
        rest = statistics.median(whole - each for whole, each in zip(outside, backward, strict=True))
        return max(0, rest) + max(0, statistics.median(backward) - their_backward)
