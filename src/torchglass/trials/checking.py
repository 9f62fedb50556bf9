"""Judges a way to run a call against eager, with no more runs than it takes to decide."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, NamedTuple

from torchglass.tensors import operators, rounding
from torchglass.tensors.modes import PlainMode
from torchglass.trials import outcomes
from torchglass.trials.outcomes import Key, Outcome
from torchglass.trials.saved_call import Candidate, SavedCall

_OTHER_NUMBERS = "it draws different random numbers when it is compiled"


class Verdict(NamedTuple):
    difference: tuple[Key, str] | None = None
    """The first thing that differs, and how."""
    others: int = 0
    limit: str | None = None
    """Why nothing can be said."""
    is_variant: bool = False
    """Whether it is about a variant that draws eager's random numbers."""
    has_raised: bool = False
    left_out: str | None = None
    """Something that it writes, and that eager itself does not repeat."""


class Draws(PlainMode):
    """Lists the forms of the random tensors that are drawn. Two runs that list the same draw the same numbers."""

    def __init__(self) -> None:
        super().__init__()
        self.forms: list[object] = []

    def step(self, op: Any, args: Any, kwargs: Any) -> Any:
        result = op(*args, **kwargs)
        if hasattr(op, "_schema") and operators.draws(op, args, kwargs):
            drawn = operators.produced(op, args, kwargs, result)[0]
            order = sorted(range(drawn.dim()), key=drawn.stride)
            self.forms.append((drawn.numel(), drawn.is_contiguous() or order))
        return result


class Referee:
    """Holds eager's outcome for one call. Its methods raise `Unrepeatable`."""

    def __init__(self, call: SavedCall, eager: Candidate | None = None) -> None:
        self.call, self._any = call, call.ranks.any
        self.eager = eager or Candidate.eager(call.target)
        self._expected = call.run(self.eager)
        self.error = self._expected.error
        """What the call raises in eager mode."""
        self.candidates_error: str | None = None

    def verdict(self, candidate: Candidate, like_eager: Callable[[Draws], Candidate] | None = None) -> Verdict:
        """`like_eager` makes a variant of the candidate that draws eager's random numbers, and lists them."""
        if self._any(self._expected.error):
            return Verdict(
                limit=f"without the compiler it raises {self._expected.error or 'on another rank'}", has_raised=True
            )
        actual = self.call.run(candidate)
        self.candidates_error = actual.error
        if self._any(actual.error):
            return Verdict(limit=f"compiled, it raises {actual.error or 'on another rank'}", has_raised=True)
        if not self._any(found := self._differences(actual)):
            return Verdict()
        # A side that draws nothing at all has no such excuse.
        ours, theirs = actual.randomness, self._expected.randomness
        if self._any(ours != theirs and None not in (ours, theirs)):
            return self._of_variant(like_eager) if like_eager else Verdict(limit=_OTHER_NUMBERS)
        return self._beyond_rounding(actual, found)

    def _of_variant(self, like_eager: Callable[[Draws], Candidate]) -> Verdict:
        ours, theirs = Draws(), Draws()
        actual = self.call.run(like_eager(ours))
        forms = list(ours.forms)
        if self._any(actual.error or actual.randomness != self._expected.randomness):
            return Verdict(limit=_OTHER_NUMBERS)
        verdict = self._beyond_rounding(actual, self._differences(actual))
        if self._any(verdict.difference):
            self.call.run(self.eager, theirs, only=())
            # Eager's list goes on with what a checkpoint draws again in the backward.
            if self._any(forms != theirs.forms[: len(forms)]):
                return Verdict(limit=f"{_OTHER_NUMBERS}: in another order, or for another memory layout")
        return verdict._replace(is_variant=True)

    def _beyond_rounding(self, actual: Outcome, found: dict[Key, str]) -> Verdict:
        unsteady = self._unsteady(found)
        honest: list[Outcome] = []
        for seed in rounding.SEEDS:
            found = {key: each for key, each in found.items() if key not in unsteady}
            if not self._any(found):
                break
            if not (other := self.call.run(self.eager, rounding.Rerounding(seed), found)).error:
                honest.append(other)
                found = self._differences(actual, honest, found)
        if self._any(found):
            unsteady += self._unsteady(found) + self._unsteady(found)
        if key := next((key for key in unsteady if key.kind != outcomes.WRITTEN), None):
            return Verdict(limit=f"it is not deterministic: {key.words} changes from one eager run to the next")
        if not (found := {key: each for key, each in found.items() if key not in unsteady}):
            return Verdict(left_out=unsteady[0].words if unsteady else None)
        if not honest:
            return Verdict(limit="it raises in higher precision, so a difference from eager could not be judged")
        return Verdict(next(iter(found.items())), len(found) - 1)

    def _unsteady(self, keys: Collection[Key]) -> list[Key]:
        """List what eager itself does not repeat, as when it uses the clock or other state that is out of reach."""
        if not self._any(keys):
            return []
        again = self.call.run(self.eager, only=keys)
        return list(keys if again.error else self._differences(again, only=keys))

    def _differences(
        self, actual: Outcome, honest: Sequence[Outcome] = (), only: Iterable[Key] | None = None
    ) -> dict[Key, str]:
        return outcomes.differences(actual, self._expected, self.call.before, honest, only)
