"""Looks for the edits that help: tries them together, bisects if that goes wrong, and then looks again.

It does so first on the calls that one run has kept, which costs a compile for each attempt. One more run then confirms
the result. Only what that leaves open takes further runs.
"""

from __future__ import annotations

import contextlib
import dataclasses
import os
import time
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from torchglass.analysis import NotApplicable
from torchglass.containment.sandbox import Sandbox
from torchglass.dump.text import count
from torchglass.fixing import judging, overlay, referee
from torchglass.fixing.files import Files, Texts
from torchglass.fixing.program import EXTRA_SECONDS, Evidence, Program, Session, can_change_results
from torchglass.fixing.proposals import Proposal, Proposer, Trial
from torchglass.formats.files import is_library
from torchglass.messages import say
from torchglass.rules import settings
from torchglass.rules.edits import Edit
from torchglass.trials.requests import Answer

_MOST_RUNS, _MOST_LIVE_TRIALS = 24, 100


class Search:
    def __init__(
        self,
        sandbox: Sandbox,
        command: Sequence[str],
        calls: int | None,
        unsafe: bool,
        extra_seconds: float = EXTRA_SECONDS,
    ) -> None:
        """Run the program, and try edits on its calls. Raises `Unfixable`."""
        files = Files(time.time())
        self.program, self._command = Program(sandbox, command, files, calls, extra_seconds), command
        self.proposer = Proposer(files, unsafe)
        self._screened: Trial | None = None
        with contextlib.ExitStack() as running:
            first = running.enter_context(self.program.started("as it is", {}, is_reference=True))
            answer = self._screen(first, running)
            self.original = Trial((), {}, first.finish(answer))
        self.referee = referee.WholeRuns(self.program, self.original.evidence)

    def best(self) -> Trial:
        def attempt(edits: Sequence[Edit], texts: Texts) -> Evidence | None:
            known = self._screened.evidence.answer if self._screened and texts == self._screened.texts else None
            makes_up = known is None and can_change_results(edits)
            evidence = self.program.run(f"with {count(len(edits), 'edit')}", texts, makes_up=makes_up)
            if known:
                evidence.answer.made_up, evidence.answer.sides = known.made_up, known.sides
            return evidence

        def fault(trial: Trial) -> str | None:
            return self.referee.fault(trial.evidence, trial.edits, trial.functions)

        rounds = _Rounds(self.proposer, attempt, fault, lambda: self.program.runs < _MOST_RUNS)
        best = rounds.best(self.original, self._screened.proposals if self._screened else ())
        if reason := self._fault_in_delivery(best):
            for proposal in (each for each in best.proposals if is_library(each.edit.file)):
                self.proposer.reject(proposal, f"in a module of its own, {reason}")
            return rounds.best(self.original, may_edit_libraries=False)
        return best

    def delivered(self, trial: Trial) -> Texts:
        """Return the files to write, in which a new module has what is edited in libraries. Raises `NotApplicable`."""
        if not any(map(is_library, trial.texts)):
            return trial.texts
        wrappers = (each for history in self.original.outcome.histories.values() for each in history.wrappers.values())
        calls = (
            call for each in wrappers for call in each.stack if not is_library(call.file) and os.path.isfile(call.file)
        )
        if (start := next(calls, None)) is None:
            raise NotApplicable("no file of yours leads to its torch.compile")
        script = os.path.realpath(start.file)
        is_in_a_package = "-m" in self._command and Path(script).with_name("__init__.py").exists()
        return overlay.delivered(self.proposer.files, trial.texts, script, start.line, is_in_a_package)

    def _fault_in_delivery(self, best: Trial) -> str | None:
        """Run the program as it will be written, if that differs from how it was tried."""
        try:
            if (texts := self.delivered(best)) == best.texts:
                return None
        except NotApplicable as reason:
            return str(reason)
        with self.program.started("with the patched functions in a module of their own", texts) as session:
            evidence = session.finish(Answer())
        if judging.counts(evidence.outcome) > judging.counts(best.outcome):
            return f"the program {evidence.outcome.failure}" if evidence.outcome.failure else "it does not take effect"
        return self.referee.fault(
            dataclasses.replace(evidence, answer=best.evidence.answer), best.edits, best.functions
        )

    def _screen(self, first: Session, running: contextlib.ExitStack) -> Answer:
        """Choose among the edits that can be tried without a run. Returns the verdicts on the original's calls."""
        errors = [each for each in judging.problems(first.so_far) if each.kind == "compile_error"]
        is_worth_it = first.is_open and (errors or not first.has_failed)
        if is_worth_it and (found := judging.problems(first.so_far)):
            say(f"choosing edits for {count(len(found), 'finding')}")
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

        rounds = _Rounds(self.proposer, attempt, fault, may_go_on, lambda edit: not edit.needs_a_run)
        self._screened = rounds.best(Trial((), {}, original))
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
        self._postponed: set[object] = set()
        self._may_edit_libraries = True
        self._trials: dict[tuple[Edit, ...], Trial | None] = {}

    def best(self, original: Trial, screened: Sequence[Proposal] = (), may_edit_libraries: bool = True) -> Trial:
        path, self._may_edit_libraries = [original], may_edit_libraries
        first = [*screened, *self._propose(original, besides=screened)]
        while self._may_go_on() and (proposals := self._propose(path[-1]) if path[1:] else first):
            path.append(self._extended(path[-1], proposals))
        best = self._pruned(min(path, key=lambda trial: judging.counts(trial.outcome)), screened)
        for proposal in (each for trial in path for each in trial.proposals if each not in best.proposals):
            if not self._postponed:
                self._proposer.reject(proposal, "it only moves the problem")
        return best

    def _propose(self, trial: Trial, kinds: Sequence[str] = (), besides: Sequence[Proposal] = ()) -> list[Proposal]:
        proposals = self._proposer.proposals(trial, kinds, besides)
        allowed = (each for each in proposals if self._may_edit_libraries or not is_library(each.edit.file))
        self._postponed.update(each.gist for each in proposals if not self._can_try(each.edit))
        return [each for each in allowed if each.gist not in self._postponed]

    def _extended(self, base: Trial, proposals: list[Proposal]) -> Trial:
        """Add to a trial those of the proposals that do no harm and remove their findings."""
        if not proposals or not self._may_go_on():
            return base
        trial = self._through_crashes(self._try((*base.proposals, *proposals)))
        fault = trial and self._fault(trial)
        if trial and not fault:
            idle = self._proposer.idle(proposals, trial)
            if judging.counts(trial.outcome)[:2] < judging.counts(base.outcome)[:2]:
                # Under a higher limit the recompiles stay, but the function is no longer given up.
                idle = [each for each in idle if not settings.raises_the_limit(each.edit)]
            for each in idle:
                self._proposer.reject(each, "its finding stays")
            return self._extended(base, [each for each in proposals if each not in idle]) if idle else trial
        if len(proposals) > 1:
            half = len(proposals) // 2
            return self._extended(self._extended(base, proposals[:half]), proposals[half:])
        if fault:
            self._proposer.reject(proposals[0], fault)
        else:
            self._postponed.add(proposals[0].gist)
        return base

    def _through_crashes(self, trial: Trial | None) -> Trial | None:
        """An edit can lead the compiler to a line that it then fails on. The two edits work only as a pair."""
        if trial is None or not trial.outcome.failure or not self._may_go_on():
            return trial
        more = [each for each in self._propose(trial, ["compile_error"]) if each.finding.rule != "backend-error"]
        return self._through_crashes(self._try((*trial.proposals, *more))) if more else trial

    def _try(self, proposals: tuple[Proposal, ...]) -> Trial | None:
        if (edits := tuple(each.edit for each in proposals)) not in self._trials:
            try:
                texts = self._proposer.files.edited(edits)
            except NotApplicable:  # One of them builds on another that is left out.
                return None
            evidence = self._attempt(edits, texts)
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
