"""Takes, for each finding of a trial, the first edit that has not been tried."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from torchglass.diagnosis.findings import Finding, compiles_of, identity
from torchglass.dump.history import History
from torchglass.dump.measurements import Measured
from torchglass.fixing import judging, rewrites
from torchglass.fixing.edits import Edit, NotApplicable
from torchglass.fixing.files import Files, Texts
from torchglass.fixing.judging import Name, name_of
from torchglass.fixing.program import Evidence
from torchglass.fixing.target import Target
from torchglass.trials.runs import Outcome


@dataclass(frozen=True)
class Proposal:
    edit: Edit
    finding: Finding
    line: int | None
    """The finding's line in the original file. It tells equal lines of one function apart."""
    functions: frozenset[Name]
    """The compiled functions whose calls have the finding."""


@dataclass(frozen=True)
class Trial:
    proposals: tuple[Proposal, ...]
    texts: Texts
    evidence: Evidence

    @property
    def outcome(self) -> Outcome:
        return self.evidence.outcome

    @property
    def edits(self) -> list[Edit]:
        return [each.edit for each in self.proposals]

    @property
    def functions(self) -> set[Name]:
        return {name for each in self.proposals for name in each.functions}


class Proposer:
    def __init__(self, files: Files, unsafe: bool) -> None:
        self.files, self._unsafe = files, unsafe
        self.rejected: dict[Edit, tuple[Finding, str]] = {}
        self.withheld: dict[Edit, Finding] = {}
        """The unsafe edits, where they are not allowed."""
        self.not_applicable: dict[object, str] = {}
        """Why a finding has no edit, by its identity."""
        self._has_gradients = False

    def note_backward(self, run: Outcome) -> None:
        measured = [each for history in run.histories.values() for each in history.of(Measured)]
        self._has_gradients |= any(each.has_backward or each.backward_seconds for each in measured)

    def proposals(
        self, trial: Trial, findings: list[Finding] | None = None, besides: Sequence[Proposal] = ()
    ) -> list[Proposal]:
        """`besides` are going to be tried with them."""
        proposals: dict[Edit, Proposal] = {}
        taken, served = (
            [*trial.edits, *(each.edit for each in besides)],
            {(identity(each.finding), each.line) for each in besides},
        )
        for finding in judging.problems(trial.outcome) if findings is None else findings:
            target = self._target(finding, trial)
            for edit in () if (identity(finding), _line_of(target)) in served else self._edits_for(target, trial):
                if edit.caveat and not self._unsafe:
                    self.withheld[edit] = finding
                elif edit not in self.rejected and edit not in taken:
                    # One that clashes with another of this round is proposed again in the next.
                    with contextlib.suppress(NotApplicable):
                        self.files.edited(dict.fromkeys([*taken, *proposals, edit]))
                        proposals.setdefault(edit, Proposal(edit, finding, _line_of(target), _functions_of(target)))
                    break
                elif edit not in self.rejected and besides:
                    break
        return list(proposals.values())

    def idle(self, proposals: Sequence[Proposal], trial: Trial) -> list[Proposal]:
        """List those whose findings the trial still has."""
        left = {(identity(each), _line_of(self._target(each, trial))) for each in judging.problems(trial.outcome)}
        return [each for each in proposals if (identity(each.finding), each.line) in left]

    def _target(self, finding: Finding, trial: Trial) -> Target:
        names, histories = (name for name, _ in compiles_of(finding)), trial.outcome.histories
        history = histories.get(next(names, ""), next(iter(histories.values()), History()))
        return Target(finding, history, self.files, trial.edits, self._has_gradients)

    def _edits_for(self, target: Target, trial: Trial) -> Iterator[Edit]:
        for rewrite in rewrites.BY_RULE.get(target.finding.rule or "", rewrites.OTHERWISE):
            try:
                for edit in rewrite(target):
                    if self.files.edited([*trial.edits, edit]) != trial.texts:
                        yield edit
            except NotApplicable as reason:
                self.not_applicable.setdefault(identity(target.finding), str(reason))


def _line_of(target: Target) -> int | None:
    with contextlib.suppress(NotApplicable):
        return target.site.place.line if target.site.place else None
    return target.finding.line


def _functions_of(target: Target) -> frozenset[Name]:
    wrappers = (target.history.wrappers.get(each.started.wrapper) for each in target.compiles if each.started)
    return frozenset(name_of(each.function) for each in wrappers if each)
