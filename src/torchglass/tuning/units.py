"""A part of the step with its saved calls: which of them can be run again, and which stand for its time."""

from __future__ import annotations

import contextlib
import math
import statistics
from collections import Counter
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import torch

from torchglass.dump import speedups
from torchglass.profiling.spans import COMPILED, Part, Span
from torchglass.trials import timing
from torchglass.trials.checking import Referee
from torchglass.trials.saved_call import Candidate, SavedCall
from torchglass.trials.serving import Kept
from torchglass.trials.state import Unrepeatable

if TYPE_CHECKING:
    from torchglass.tuning.tracing import Signature
    from torchglass.tuning.watching import Calls

_TIMED_CALLS, _SAMPLE = 3, 6
_EAGER_SECONDS = 0.3


class SavedUnit:
    def __init__(self, part: Part, calls: Calls) -> None:
        """Raises `Unrepeatable` if the latest call cannot be run again. An earlier one that cannot is left out."""
        self.part, self.calls, self.name = part, calls, part.name
        self.kept: list[tuple[Signature, Kept]] = calls.kept
        self.timed: list[Kept] = []
        """Calls that each stand for an equal share of the steady ones. One may be there several times."""
        self.draws = False
        if not calls.kept:
            raise Unrepeatable("none of its calls could be saved")
        call = calls.kept[-1][1].anew()
        self.device = "cuda" if any(tensor.is_cuda for _, tensor in call.state.tensors) else "cpu"
        if limit := Referee(call).verdict(Candidate.eager(call.target)).limit:
            raise Unrepeatable(limit)
        for number in self.sample():
            try:
                outcome = (
                    next(x for _, x in self.kept if x.number == number)
                    .anew()
                    .run(Candidate.eager(call.target), only=())
                )
                self.draws |= outcome.randomness is not None
                if outcome.error:
                    raise Unrepeatable(outcome.error)
            except Unrepeatable:
                self.kept = [pair for pair in self.kept if pair[1].number != number]

    def sample(self) -> set[int]:
        """Return the numbers of the first few kept calls, and of some that are spread over the rest."""
        numbers = [kept.number for _, kept in self.kept]
        return {*numbers[:_SAMPLE], *numbers[:: -math.ceil(len(numbers) / _SAMPLE)]}

    @property
    def function(self) -> Callable[..., Any]:
        """Return what the program calls, which runs whatever is compiled at the moment."""
        if self.part.kind != COMPILED:
            return self.calls.function.target
        switch = self.part.subject
        return lambda *args, **kwargs: switch.active(*args, **kwargs)

    def choose_timed(self, spans: list[Span]) -> None:
        """Sort the steady calls by size, and take the kept call that is nearest to the middle of each third."""
        seen: list[Any] = [each.signature for each in spans if each.signature is not None]
        order = {signature: number for number, signature in enumerate(Counter(seen))}
        seen = sorted(seen, key=lambda each: (each.elements, order[each])) or [self.kept[-1][0]]
        for number in range(_TIMED_CALLS):
            wanted = seen[len(seen) * (2 * number + 1) // (2 * _TIMED_CALLS)]
            same = [pair for pair in self.kept if pair[0] == wanted]
            alike = [pair for pair in self.kept if pair[0] in order] or self.kept
            self.timed.append(min((same or alike)[::-1], key=lambda pair: abs(pair[0].elements - wanted.elements))[1])

    def distinct_timed(self) -> list[Kept]:
        return list({each.number: each for each in self.timed}.values())

    def ready(self, kept: Kept) -> SavedCall:
        """Return a call whose writes are known, so that it can be timed."""
        call = kept.anew()
        call.run(Candidate.eager(call.target), only=())
        return call

    def eager_seconds(self) -> tuple[float, float]:
        """Return the time of an average call, and the part of it that is its backward."""
        eager, found = Candidate(self.function), {}
        for kept in self.distinct_timed():
            one, other = timing.alternate(self.ready(kept), eager, eager, _EAGER_SECONDS / len(self.distinct_timed()))
            found[kept.number] = speedups.typical([*one.sample, *other.sample])[0], one.backward_seconds
        whole, backward = (statistics.fmean(found[each.number][side] for each in self.timed) for side in (0, 1))
        return whole, backward

    def peak_bytes(self, candidate: Candidate) -> int:
        """Return the most that a call allocates for tensors at one time, among the timed calls and the largest."""
        largest = max(self.kept, key=lambda pair: pair[0].elements)[1]
        peaks = [0]
        for kept in {each.number: each for each in (*self.timed[-1:], largest)}.values():
            with _noting_peak(peaks, restored := restore(kept), self.device), candidate.context():
                timing.once(restored, candidate.function)
        return max(peaks)

    def storages(self) -> dict[int, int]:
        """Return the bytes of each storage that a call finds there, apart from gradients."""
        tensors = (tensor for each, tensor in self.timed[-1].call.state.tensors if each.label != ".grad")
        on_device = [each for each in tensors if each.device.type == self.device]
        return {each.untyped_storage()._cdata: each.untyped_storage().nbytes() for each in on_device}


def restore(kept: Kept) -> SavedCall:
    """Put a call's state back, without the means to compare or to take back what the next run writes."""
    kept.call.state.restore()
    kept.call.differentiated = kept.function.differentiated or ()
    return kept.call


@contextlib.contextmanager
def _noting_peak(peaks: list[int], call: SavedCall, device: str) -> Iterator[None]:
    if device == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        with call.modes.entered():
            yield
        peaks.append(torch.cuda.max_memory_allocated() - before)
        return
    profiler: Any = torch.autograd.profiler.profile(profile_memory=True)
    with call.modes.entered(), profiler:
        yield
    events = (each for each in profiler.kineto_results.events() if each.name() == "[memory]")
    level = 0
    for event in sorted(events, key=lambda each: each.start_ns()):
        peaks.append(level := level + event.nbytes())
