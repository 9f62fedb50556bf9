"""Looks for the edits that help: tries them together, bisects if that goes wrong, and then looks again."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from torchglass.containment.sandbox import Sandbox
from torchglass.diagnosis.findings import Finding, compiles_of, identity
from torchglass.dump.history import History
from torchglass.dump.text import count
from torchglass.experiments import results, runs
from torchglass.experiments.runs import Outcome
from torchglass.experiments.variation import Variation
from torchglass.fixing import judging, rewrites
from torchglass.fixing.edits import Edit, NotApplicable
from torchglass.fixing.files import Files, Texts
from torchglass.fixing.target import Target
from torchglass.messages import say

_MOST_RUNS = 24
_PATIENCE = 300
"""Seconds that a trial gets, beyond five times the original's. It may have to compile what that found in a cache."""


class Unfixable(Exception):
    """No patch can be tested on this program. The message says why."""


@dataclass(frozen=True)
class Proposal:
    edit: Edit
    finding: Finding


@dataclass(frozen=True)
class Trial:
    proposals: tuple[Proposal, ...]
    texts: Texts
    outcome: Outcome


class Search:
    def __init__(
        self, sandbox: Sandbox, command: Sequence[str], calls: int | None, unsafe: bool, patience: float = _PATIENCE
    ) -> None:
        self._sandbox, self._command, self._calls, self._unsafe = sandbox, command, calls, unsafe
        self.files = Files(time.time())
        self.runs = 0
        self.rejected: dict[Edit, tuple[Finding, str]] = {}
        self.withheld: dict[Edit, Finding] = {}
        """The unsafe edits, where they are not allowed."""
        self.not_applicable: dict[object, str] = {}
        """Why a finding has no edit, by its identity."""
        self._timeout: float | None = None
        self._noise: set[int] | None = None
        self._trials: dict[tuple[Edit, ...], Trial] = {}
        self.original = Trial((), {}, self._run("as it is", {}))
        self._timeout = patience + 5 * self.original.outcome.ending.seconds
        self._reference = self._reference_for(self.original.outcome)

    def best(self) -> Trial:
        present, path = self.original, [self.original]
        while self.runs < _MOST_RUNS and (proposals := self._propose(present)):
            path.append(present := self._extended(present, proposals))
        best = self._pruned(min(path, key=lambda trial: judging.counts(trial.outcome)))
        for proposal in (each for trial in path for each in trial.proposals if each not in best.proposals):
            self.rejected.setdefault(proposal.edit, (proposal.finding, "it only moves the problem"))
        return best

    def _reference_for(self, original: Outcome) -> Outcome:
        """Return the run that trials must agree with. If the compiler ended the original, that is one without it."""
        if original.failure and any(each.kind == "compile_error" for each in judging.problems(original)):
            eager = self._run("with the compiler off", {}, is_compiler_on=False)
            if not eager.failure:
                return eager
            raise Unfixable(f"the program fails by itself: with the compiler off, it {eager.failure}")
        if original.failure:
            raise Unfixable(f"the program fails by itself: it {original.failure}")
        if not original.diagnosis.compiles:
            raise Unfixable("the program compiled nothing. `torchglass record` and then `torchglass why` may say why")
        return original

    def _run(self, how: str, texts: Texts, is_compiler_on: bool = True) -> Outcome:
        self.runs += 1
        say(f"run {self.runs}: {how}")
        (folder := self._sandbox.scratch / str(self.runs)).mkdir()
        copies = {file: folder / f"{number}.py" for number, file in enumerate(texts)}
        for file, copy in copies.items():
            copy.write_bytes(texts[file])
        variation = Variation(is_compiler_on, self._calls, {file: str(copy) for file, copy in copies.items()})
        return runs.run(self._sandbox, self._command, variation, self._timeout)

    def _propose(self, trial: Trial, findings: list[Finding] | None = None) -> list[Proposal]:
        """Take, for each finding, its first edit that has not been tried."""
        proposals: dict[Edit, Proposal] = {}
        taken = [each.edit for each in trial.proposals]
        for finding in judging.problems(trial.outcome) if findings is None else findings:
            for edit in self._edits_for(finding, trial):
                if edit.caveat and not self._unsafe:
                    self.withheld[edit] = finding
                elif edit not in self.rejected and edit not in taken:
                    # One that clashes with another of this round is proposed again in the next.
                    with contextlib.suppress(NotApplicable):
                        self.files.edited(dict.fromkeys([*taken, *proposals, edit]))
                        proposals.setdefault(edit, Proposal(edit, finding))
                    break
        return list(proposals.values())

    def _edits_for(self, finding: Finding, trial: Trial) -> Iterator[Edit]:
        names = (name for name, _ in compiles_of(finding))
        history = trial.outcome.histories.get(next(names, ""), next(iter(trial.outcome.histories.values()), History()))
        target = Target(finding, history, self.files, [each.edit for each in trial.proposals])
        for rewrite in rewrites.BY_RULE.get(finding.rule or "", rewrites.OTHERWISE):
            try:
                for edit in rewrite(target):
                    if self.files.edited([*(each.edit for each in trial.proposals), edit]) != trial.texts:
                        yield edit
            except NotApplicable as reason:
                self.not_applicable.setdefault(identity(finding), str(reason))

    def _extended(self, base: Trial, proposals: list[Proposal]) -> Trial:
        """Add to a trial those of the proposals that do no harm and remove their findings."""
        if not proposals or self.runs >= _MOST_RUNS:
            return base
        trial = self._through_crashes(self._try((*base.proposals, *proposals)))
        if not (fault := self._fault(trial)):
            left = {identity(each) for each in judging.problems(trial.outcome)}
            idle = [each for each in proposals if identity(each.finding) in left]
            self.rejected |= {each.edit: (each.finding, "its finding stays") for each in idle}
            return self._extended(base, [each for each in proposals if each not in idle]) if idle else trial
        if len(proposals) == 1:
            self.rejected[proposals[0].edit] = proposals[0].finding, fault
            return base
        half = len(proposals) // 2
        return self._extended(self._extended(base, proposals[:half]), proposals[half:])

    def _through_crashes(self, trial: Trial) -> Trial:
        """A setting can lead the compiler to a line that it then fails on. The two edits work only as a pair."""
        errors = [each for each in judging.problems(trial.outcome) if each.rule == "data-dependent-condition"]
        if trial.outcome.failure and self.runs < _MOST_RUNS and (more := self._propose(trial, errors)):
            return self._through_crashes(self._try((*trial.proposals, *more)))
        return trial

    def _try(self, proposals: tuple[Proposal, ...]) -> Trial:
        edits = tuple(each.edit for each in proposals)
        if edits not in self._trials:
            texts = self.files.edited(edits)
            self._trials[edits] = Trial(proposals, texts, self._run(f"with {count(len(edits), 'edit')}", texts))
        return self._trials[edits]

    def _fault(self, trial: Trial) -> str | None:
        tried, original = trial.outcome, self.original.outcome
        if tried.failure:
            return f"the program {tried.failure}"
        if unlike := judging.unlike_sides(tried, {line for each in trial.proposals for line in each.edit.selections}):
            return unlike
        difference = judging.difference_in_results(tried, self._reference)
        words = judging.differing_words(tried.output, self._reference.output)
        if difference or words != set():
            noise = self._noise_of_the_program()
            if difference or words is None or words - noise:
                return difference or "the program prints something else"
        if not original.failure and judging.compiles_less(tried, original):
            return "less is compiled"
        if loss := next((each for each in judging.speeds(tried, original) if each.is_a_loss), None):
            return f"it makes a call {loss.after / loss.before:.1f} times slower"
        return None

    def _noise_of_the_program(self) -> set[int]:
        """Run the original again. Numbers that it prints differently each time, such as times, are not compared."""
        if self._noise is None:
            again = self._run(
                "as it was, to see whether it repeats itself", {}, self._reference is self.original.outcome
            )
            self._noise = judging.differing_words(again.output, self._reference.output)
            how = again.failure and f"the second time, it {again.failure}"
            if how := how or judging.difference_in_results(again, self._reference):
                raise Unfixable(f"the program does not repeat itself, even with the same seeds: {how}")
            if self._noise is None:
                raise Unfixable("the program does not repeat itself, even with the same seeds: it prints other words")
        return self._noise

    def limits_of_comparison(self, trial: Trial) -> Iterator[str]:
        """Say what was left out when a trial was found to behave as the original does."""
        if self._noise:
            yield f"{count(len(self._noise), 'printed number')} that the program itself does not repeat"
        for name, expected in self._reference.histories.items():
            tried = trial.outcome.histories.get(name, History())
            if limit := results.compare(tried, expected, draws_alike=True).limit:
                yield f"the later results, since {limit}"

    def _pruned(self, best: Trial) -> Trial:
        """Leave out an edit after which its file still has such a finding, if the others do as well without it."""
        for proposal in reversed(best.proposals):
            same = (proposal.finding.kind, proposal.finding.file)
            if len(best.proposals) == 1 or same not in [
                (each.kind, each.file) for each in judging.problems(best.outcome)
            ]:
                continue
            with contextlib.suppress(NotApplicable):
                if self.runs < _MOST_RUNS:
                    trial = self._try(tuple(each for each in best.proposals if each is not proposal))
                    if judging.counts(trial.outcome) <= judging.counts(best.outcome) and not self._fault(trial):
                        best = trial
        return best
