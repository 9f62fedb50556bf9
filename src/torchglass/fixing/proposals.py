"""Takes, for each finding of a trial, the first of its rule's edits that has not been tried."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace

from torchglass.analysis import NotApplicable
from torchglass.diagnosis.findings import Finding, compiles_of, edits_of, identity
from torchglass.fixing import judging
from torchglass.fixing.files import Files, Texts
from torchglass.fixing.judging import Name, name_of
from torchglass.fixing.program import Evidence
from torchglass.fixing.rewriting import Clash
from torchglass.rules.edits import Declare, Edit
from torchglass.trials.runs import Outcome


@dataclass(frozen=True)
class Proposal:
    edit: Edit
    finding: Finding
    """With its line in the original file, which tells equal lines of one function apart."""
    functions: frozenset[Name]
    """The compiled functions whose calls have the finding."""

    def __hash__(self) -> int:
        return hash(self.edit)

    @property
    def gist(self) -> object:
        """What stays the same when the edit is proposed again for another version of the program."""
        changes = self.edit.changes
        line = None if all(isinstance(each, Declare) for each in changes) else self.finding.line
        return self.edit.file, self.edit.what, tuple(getattr(each, "text", "") for each in changes), line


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
        self.rejected: dict[object, tuple[Proposal, str]] = {}
        """With the reason, by their gist."""
        self.withheld: dict[object, Proposal] = {}
        """The unsafe edits, where they are not allowed."""

    def reject(self, proposal: Proposal, reason: str) -> None:
        self.rejected.setdefault(proposal.gist, (proposal, reason))

    def problems(self, trial: Trial) -> list[Finding]:
        """List the trial's findings, with their lines in the original files."""
        return [
            replace(each, line=self.files.original_line(each.file, each.line, trial.texts))
            if each.file and each.line
            else each
            for each in judging.problems(trial.outcome)
        ]

    def proposals(self, trial: Trial, kinds: Sequence[str] = (), besides: Sequence[Proposal] = ()) -> list[Proposal]:
        """`besides` are going to be tried with them. One that clashes with another waits for a later round."""
        taken = [*trial.proposals, *besides]
        served = {(identity(each.finding), each.finding.line) for each in besides}
        made, planned = ({each.gist for each in group} for group in (trial.proposals, besides))
        findings = (each for each in self.problems(trial) if not kinds or each.kind in kinds)
        candidates = [
            self._candidates(each, trial, made) for each in findings if (identity(each), each.line) not in served
        ]
        # One edit can serve several findings, and then none of them needs its next one.
        candidates = [own for own in candidates if planned.isdisjoint(each.gist for each in own)]
        while True:
            firsts: dict[object, Proposal] = {}
            for first in (own[0] for own in candidates if own):
                firsts.setdefault(first.gist, first)
            # An edit inside a branch goes before one that rewrites the whole branch.
            wanted = sorted(firsts.values(), key=lambda each: each.edit.extent)
            chosen = self._fitting(taken, _without_overlaps(wanted))
            left = [[each for each in own if each.gist not in self.rejected] for own in candidates]
            if left == candidates:
                return chosen
            candidates = left

    def idle(self, proposals: Sequence[Proposal], trial: Trial) -> list[Proposal]:
        """List those whose findings the trial still has."""
        left = {(identity(each), each.line) for each in self.problems(trial)}
        return [each for each in proposals if (identity(each.finding), each.finding.line) in left]

    def _candidates(self, finding: Finding, trial: Trial, taken: set[object]) -> list[Proposal]:
        functions = _functions_of(finding, trial)
        found = [Proposal(edit, finding, functions) for edit in edits_of(finding).found]
        unsafe = [each for each in found if each.edit.caveat and not self._unsafe]
        for first in unsafe[:1]:
            self.withheld.setdefault(first.gist, first)
        return [
            each for each in found if each not in unsafe and each.gist not in self.rejected and each.gist not in taken
        ]

    def _fitting(self, taken: list[Proposal], wanted: list[Proposal]) -> list[Proposal]:
        """Keep those that can be written together. Rewriting a file is slow, so this tries them all at once first."""
        try:
            self.files.edited(each.edit for each in (*taken, *wanted))
        except NotApplicable as reason:
            if len(wanted) > 1:
                first = self._fitting(taken, wanted[: len(wanted) // 2])
                return first + self._fitting([*taken, *first], wanted[len(wanted) // 2 :])
            if wanted and not isinstance(reason, Clash):
                self.reject(wanted[0], str(reason))
            return []
        return wanted


def _without_overlaps(proposals: list[Proposal]) -> list[Proposal]:
    claimed: set[tuple[str, int]] = set()
    kept = []
    largest: dict[tuple[str, str, int], set[int]] = {}
    for edit in (each.edit for each in proposals):
        largest |= dict.fromkeys(((edit.file, edit.what, line) for line in edit.lines), edit.lines)
    for proposal in proposals:
        edit = proposal.edit
        if any(largest[edit.file, edit.what, line] > edit.lines for line in edit.lines):
            continue  # A larger edit of the same kind, as for a chain of early returns, takes this one in.
        lines = {(os.path.realpath(proposal.edit.file), line) for line in proposal.edit.lines}
        if claimed.isdisjoint(lines):
            claimed |= lines
            kept.append(proposal)
    return kept


def _functions_of(finding: Finding, trial: Trial) -> frozenset[Name]:
    histories = trial.outcome.histories
    compiles = (
        (histories[name], histories[name].compiles.get(number))
        for name, number in compiles_of(finding)
        if name in histories
    )
    wrappers = (history.wrappers.get(each.started.wrapper) for history, each in compiles if each and each.started)
    return frozenset(name_of(each.function) for each in wrappers if each)
