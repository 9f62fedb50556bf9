"""Says what is wrong with a version of the program. Eager mode decides what is right."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence

from torchglass.diagnosis import run_time_text
from torchglass.diagnosis.findings import edits_of
from torchglass.dump.measurements import ResultsDiffer
from torchglass.dump.text import count
from torchglass.fixing import judging, printed
from torchglass.fixing.judging import Name, name_of
from torchglass.fixing.program import Evidence, Program, can_change_results
from torchglass.rules.edits import Edit
from torchglass.trials.requests import Answer, MadeUp
from torchglass.trials.runs import Outcome

_DRIFT = 0.05
"""Calls that each agree within rounding can move a printed number this far, in half precision or over a training."""


class Unfixable(Exception):
    """No patch can be tested on this program. The message says why."""


def fault_in_calls(tried: Evidence, original: Evidence, edits: Sequence[Edit], edited: set[Name]) -> str | None:
    """`edited` has the compiled functions that the edits are for. Another that was wrong already is not their fault."""
    if tried.outcome.failure:
        return f"the program {tried.outcome.failure}"
    if tried.answer.error:
        return f"a call fails: {tried.answer.error}"
    if unlike := judging.unlike_sides(tried.outcome, {line for each in edits for line in each.selections}):
        return unlike
    excused = {name_of(each.function) for each in original.answer.differences} - edited
    if found := next((each for each in tried.answer.differences if name_of(each.function) not in excused), None):
        return f"in call {found.call} of {found.function.function}, {run_time_text.difference(found)}"
    is_safe = bool(edits) and not any(each.caveat for each in edits)
    for made in tried.answer.made_up:
        is_allowed = made.outcome == MadeUp.RAISES and made.may_raise and not is_safe
        if made.outcome not in (MadeUp.AGREES, MadeUp.BOTH_RAISE) and not is_allowed:
            return f"given {made.input}, {made.function} {made.outcome}: {made.how}. Its arguments: {made.arguments}"
    return None


class WholeRuns:
    """Judges whole runs, which also show what the program prints, and the calls that no trial can repeat."""

    def __init__(self, program: Program, original: Evidence) -> None:
        """Raises `Unfixable`."""
        self.program, self.original = program, original
        self._reference = outcome = original.outcome
        has_compiled = any(history.compiles for history in outcome.histories.values())
        if outcome.failure and has_compiled:
            self._reference = self._eager = program.run("with the compiler off", {}, False, is_reference=True).outcome
            if self._eager.failure:
                raise Unfixable(f"the program fails by itself: with the compiler off, it {self._eager.failure}")
        elif outcome.failure:
            raise Unfixable(f"the program fails by itself: it {outcome.failure}")
        elif not (outcome.diagnosis.compiles or any(edits_of(each).found for each in judging.problems(outcome))):
            raise Unfixable("the program compiled nothing. `torchglass record` and then `torchglass why` may say why")

    @functools.cached_property
    def _eager(self) -> Outcome:
        return self.program.run("with the compiler off, since the output differs", {}, False).outcome

    def fault(self, tried: Evidence, edits: Sequence[Edit], edited: set[Name]) -> str | None:
        return self.wrongness(tried, edits, edited) or self.loss(tried, any(each.saves_operations for each in edits))

    def wrongness(self, tried: Evidence, edits: Sequence[Edit], edited: set[Name]) -> str | None:
        """Without `edits`, the version is somebody else's, which may also change the state that calls start from."""
        if fault := fault_in_calls(tried, self.original, edits, edited):
            return fault
        if found := next(_differences_across_runs(tried) if edits else iter(tried.across.differences), None):
            return f"in call {found.call} of {found.function.function}, {found.what} differs: {found.how}"
        if not (_compared(tried) or any(tried.across.tried) or self._reference.output.strip()):
            return "none of its calls can be repeated, and they return nothing to compare"
        if self._output(tried, edits) is None:
            return "the program prints something else"
        return None

    def loss(self, tried: Evidence, may_compile_less: bool) -> str | None:
        """Say how a version that is right is worse than the original."""
        original = self.original.outcome
        if not (original.failure or may_compile_less) and judging.compiles_less(tried.outcome, original):
            return "less is compiled"
        if judging.skips_of_cuda_graphs(tried.outcome) > judging.skips_of_cuda_graphs(original) == 0:
            return "it turns CUDA graphs off"
        if loss := next((each for each in judging.speeds(tried, self.original) if each.is_a_loss), None):
            return f"it makes a call {loss.after / loss.before:.1f} times slower"
        return None

    def _output(self, tried: Evidence, edits: Sequence[Edit]) -> str | None:
        """Say what is known of the output, or return None if it is wrong."""
        ours, theirs = tried.outcome.output, self._reference.output
        if (differing := printed.differing_numbers(ours, theirs)) == set():
            return "the output is the same" + (
                "" if ours.split() == theirs.split() else ", apart from times and rounding"
            )
        is_all_tried = (
            bool(edits)
            and not any(each.needs_a_run for each in edits)
            and all(each.is_compared for each in tried.answer.tried)
        )
        tolerance = _DRIFT if is_all_tried and _compared(tried) else printed.ROUNDING
        if differing and printed.differing_numbers(ours, theirs, tolerance) == set():
            return f"the output differs in {count(len(differing), 'number')}, by at most {tolerance:.0%}"
        if (differing := printed.differing_numbers(ours, self._eager.output, tolerance)) == set():
            return "the output differs from the original's, and is that of a run without the compiler"
        if (unsteady := printed.differing_numbers(theirs, self._eager.output)) is None:
            return "the output could not be compared, since the original does not repeat it" if is_all_tried else None
        if differing is None or differing - unsteady:
            return None
        return f"the output is the same, apart from {count(len(differing), 'number')} that the original does not repeat"

    def grounds(self, tried: Evidence, edits: Sequence[Edit]) -> Iterator[str]:
        """Say what the acceptance of a version rests on."""
        compared, wrong = _compared(tried), {name_of(each.function) for each in tried.answer.differences}
        if calls := sum(each.is_compared and name_of(each.function) not in wrong for each in tried.answer.tried):
            yield f"the patched code agrees with the original in eager mode, in the {count(calls, 'call')} compared"
        for _, function in sorted(wrong):
            yield f"{function} differs from eager with and without the patch: run `torchglass profile`"
        if calls := sum(name_of(each.function) not in compared for each in tried.across.tried):
            yield f"{count(calls, 'call')} that no trial could repeat returned the same as in the original's run"
        limits = {
            each.function.function: each.limit for each in tried.answer.tried if name_of(each.function) not in compared
        }
        yield from (f"no trial could repeat {function}: {limit}" for function, limit in limits.items())
        if not tried.answer.made_up and (not edits or can_change_results(edits)):
            yield "no made-up input was tried"
        yield from _about_made_up(tried.answer)
        if self._reference.output.strip():
            yield self._output(tried, edits) or "the output differs"


def _about_made_up(answer: Answer) -> Iterator[str]:
    for outcome, verb in ((MadeUp.AGREES, "it also agrees"), (MadeUp.BOTH_RAISE, "both versions raise")):
        if names := list(dict.fromkeys(each.input for each in answer.made_up if each.outcome == outcome)):
            yield f"{verb} for made-up inputs with {', '.join(names)}"
    for made in (each for each in answer.made_up if each.outcome == MadeUp.RAISES and each.may_raise):
        yield f"given {made.input}, {made.function} now {made.outcome}: {made.how}"
    if both := [place for place, outcomes in answer.sides.items() if len(outcomes) == 2]:
        yield f"both sides were reached at {', '.join(both)}"
    for place, outcomes in answer.sides.items():
        if len(outcomes) < 2:
            yield f"at {place}, " + (
                f"the test was {outcomes[0]} for every input tried" if outcomes else "no input reached the test"
            )


def _compared(tried: Evidence) -> set[Name]:
    return {name_of(each.function) for each in tried.answer.tried if each.is_compared}


def _differences_across_runs(tried: Evidence) -> Iterator[ResultsDiffer]:
    compared = _compared(tried)
    return (each for each in tried.across.differences if name_of(each.function) not in compared)
