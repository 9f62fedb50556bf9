"""Looks for the edits that help: tries them together, bisects if that goes wrong, and then looks again.

It does so first on the calls that one run has kept, which costs a compile for each attempt. One more run then confirms
the result. Only what that leaves open takes further runs.
"""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Collection, Sequence

from torchglass.containment.sandbox import Sandbox
from torchglass.diagnosis.findings import Finding
from torchglass.dump.text import count
from torchglass.fixing import judging, referee
from torchglass.fixing.edits import Edit
from torchglass.fixing.files import Files, Texts
from torchglass.fixing.program import Evidence, Program, Session, can_be_tried_live
from torchglass.fixing.proposals import Proposal, Proposer, Trial
from torchglass.messages import say
from torchglass.trials.requests import Answer

_MOST_RUNS, _MOST_LIVE_TRIALS = 24, 100
_EXTRA_SECONDS = 300
"""What a trial gets beyond five times the original's run. It may have to compile what that found in a cache."""


class Search:
    def __init__(
        self,
        sandbox: Sandbox,
        command: Sequence[str],
        calls: int | None,
        unsafe: bool,
        extra_seconds: float = _EXTRA_SECONDS,
    ) -> None:
        """Run the program, and try edits on its calls. Raises `Unfixable`."""
        self.program = Program(sandbox, command, calls, extra_seconds)
        self.proposer = Proposer(Files(time.time()), unsafe)
        self._screened: tuple[Proposal, ...] = ()
        with contextlib.ExitStack() as running:
            first = running.enter_context(self.program.started("as it is", {}, is_reference=True))
            self.proposer.note_backward(first.so_far)
            answer = self._screen(first, running)
            self.original = Trial((), {}, first.finish(answer))
        self.proposer.note_backward(self.original.outcome)
        self.referee = referee.WholeRuns(self.program, self.original.evidence)

    def best(self) -> Trial:
        def attempt(edits: Sequence[Edit], texts: Texts) -> Evidence | None:
            return self.program.run(f"with {count(len(edits), 'edit')}", texts)

        def fault(trial: Trial) -> str | None:
            return self.referee.fault(trial.evidence, trial.edits, trial.functions)

        rounds = _Rounds(self.proposer, attempt, fault, lambda: self.program.runs < _MOST_RUNS)
        return rounds.best(self.original, self._screened)

    def _screen(self, first: Session, running: contextlib.ExitStack) -> Answer:
        """Choose among the edits that can be tried without a run. Returns the verdicts on the original's calls."""
        errors = [each for each in judging.problems(first.so_far) if each.kind == "compile_error"]
        is_worth_it = first.is_open and (errors or not first.has_failed)
        if not (is_worth_it and self.proposer.proposals(Trial((), {}, Evidence(first.so_far)))):
            return Answer()
        original, session, attempts = Evidence(first.so_far, first.check()), first, 0
        if not first.is_open:
            return Answer()

        def attempt(edits: Sequence[Edit], texts: Texts) -> Evidence | None:
            nonlocal session, attempts
            if not session.is_open:
                running.close()
                session = running.enter_context(self.program.started("again, since a trial ended the last one", {}))
                if session.is_open:
                    session.check()
            attempts += 1
            say(f"trying {count(len(edits), 'edit')} on the calls that it kept")
            evidence = session.attempt(edits, texts) if session.is_open else None
            return None if evidence is None or evidence.answer.needs_a_run else evidence

        def fault(trial: Trial) -> str | None:
            return referee.fault_in_calls(trial.evidence, original, trial.edits, trial.functions)

        def may_go_on() -> bool:
            return attempts < _MOST_LIVE_TRIALS and self.program.runs < _MOST_RUNS / 2

        rounds = _Rounds(self.proposer, attempt, fault, may_go_on, can_be_tried_live)
        self._screened = rounds.best(Trial((), {}, original)).proposals
        return original.answer


class _Rounds:
    """One search, by one way of trying edits. `attempt` returns None for edits that it cannot try."""

    def __init__(
        self,
        proposer: Proposer,
        attempt: Callable[[Sequence[Edit], Texts], Evidence | None],
        fault: Callable[[Trial], str | None],
        may_go_on: Callable[[], bool],
        can_try: Callable[[Edit], bool] = lambda edit: True,
    ) -> None:
        self._proposer, self._attempt, self._fault, self._may_go_on = proposer, attempt, fault, may_go_on
        self._can_try = can_try
        self._postponed: set[Edit] = set()
        self._trials: dict[tuple[Edit, ...], Trial | None] = {}

    def best(self, original: Trial, screened: Sequence[Proposal] = ()) -> Trial:
        path = [original]
        first = [*screened, *self._propose(original, besides=screened)]
        while self._may_go_on() and (proposals := self._propose(path[-1]) if path[1:] else first):
            path.append(self._extended(path[-1], proposals))
        best = self._pruned(min(path, key=lambda trial: judging.counts(trial.outcome)), screened)
        is_final = not self._postponed
        for proposal in (each for trial in path for each in trial.proposals if each not in best.proposals):
            if is_final:
                self._proposer.rejected.setdefault(proposal.edit, (proposal.finding, "it only moves the problem"))
        return best

    def _propose(
        self, trial: Trial, findings: list[Finding] | None = None, besides: Sequence[Proposal] = ()
    ) -> list[Proposal]:
        proposals = self._proposer.proposals(trial, findings, besides)
        self._postponed.update(each.edit for each in proposals if not self._can_try(each.edit))
        return [each for each in proposals if each.edit not in self._postponed]

    def _extended(self, base: Trial, proposals: list[Proposal]) -> Trial:
        """Add to a trial those of the proposals that do no harm and remove their findings."""
        if not proposals or not self._may_go_on():
            return base
        trial = self._through_crashes(self._try((*base.proposals, *proposals)))
        fault = trial and self._fault(trial)
        if trial and not fault:
            idle = self._proposer.idle(proposals, trial)
            self._proposer.rejected |= {each.edit: (each.finding, "its finding stays") for each in idle}
            return self._extended(base, [each for each in proposals if each not in idle]) if idle else trial
        if len(proposals) > 1:
            half = len(proposals) // 2
            return self._extended(self._extended(base, proposals[:half]), proposals[half:])
        if fault:
            self._proposer.rejected[proposals[0].edit] = proposals[0].finding, fault
        else:
            self._postponed.add(proposals[0].edit)
        return base

    def _through_crashes(self, trial: Trial | None) -> Trial | None:
        """A setting can lead the compiler to a line that it then fails on. The two edits work only as a pair."""
        if trial is None or not trial.outcome.failure or not self._may_go_on():
            return trial
        errors = [each for each in judging.problems(trial.outcome) if each.rule == "data-dependent-condition"]
        more = self._propose(trial, errors)
        return self._through_crashes(self._try((*trial.proposals, *more))) if more else trial

    def _try(self, proposals: tuple[Proposal, ...]) -> Trial | None:
        if (edits := tuple(each.edit for each in proposals)) not in self._trials:
            evidence = self._attempt(edits, texts := self._proposer.files.edited(edits))
            self._trials[edits] = Trial(proposals, texts, evidence) if evidence else None
        return self._trials[edits]

    def _pruned(self, best: Trial, needed: Collection[Proposal]) -> Trial:
        """Leave out an edit after which its file still has such a finding, if the others do as well without it."""
        for proposal in reversed(best.proposals):
            left = [(each.kind, each.file) for each in judging.problems(best.outcome)]
            is_suspect = proposal not in needed and (proposal.finding.kind, proposal.finding.file) in left
            if is_suspect and len(best.proposals) > 1 and self._may_go_on():
                trial = self._try(tuple(each for each in best.proposals if each is not proposal))
                if trial and judging.counts(trial.outcome) <= judging.counts(best.outcome) and not self._fault(trial):
                    best = trial
        return best
