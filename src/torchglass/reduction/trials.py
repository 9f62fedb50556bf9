"""Asks what a script does. The program's code and the device are only ever used in other processes."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from torchglass.reduction import judging, survey, workspace, writing
from torchglass.reduction.processes import Processes
from torchglass.reduction.verdicts import Verdict
from torchglass.reduction.workspace import Workspace
from torchglass.reproduction import stages
from torchglass.reproduction.inputs import Input
from torchglass.reproduction.script import Script


class CannotTry(Exception):
    """The message says why, in a whole clause."""


class Trials:
    def __init__(self, processes: Processes, workspace: Workspace) -> None:
        self.processes, self.workspace = processes, workspace
        self._verdicts: dict[object, Verdict] = {}

    def run(self, script: Script, checks_sizes: bool = False) -> Verdict:
        """Return the verdict, from memory if this very script has been tried."""
        if (key := writing.identity(script)) not in self._verdicts:
            self._verdicts[key] = self.run_again(script, checks_sizes)
        return self._verdicts[key]

    def run_again(self, script: Script, checks_sizes: bool = False) -> Verdict:
        return _verdict(*self.processes.run(judging.trial, self.workspace, script, checks_sizes, is_timed=True))

    @property
    def count(self) -> int:
        return len(self._verdicts)

    def by_plan(self, script: Script, first: Verdict, plan: stages.Plan) -> stages.Attempt:
        last, failure = self.processes.run(judging.trial_of_plan, self.workspace, script, plan, is_timed=True)
        verdict, attempt = last or (None, stages.Attempt(False))
        if not (verdict := _verdict(verdict, failure)).passes and not verdict.is_like(first):
            raise CannotTry("a part of the pipeline fails in another way")
        return attempt._replace(fails=not verdict.passes)

    def surveyed(self, script: Script) -> Script:
        """Return the script with what each of its operations does."""
        behaviours = self._result(survey.behaviours, script)
        pairs = zip(script.operations, behaviours, strict=True)
        operations = tuple(each.but(behaviour=behaviour) for each, behaviour in pairs)
        others = {each.name for each in operations if each.behaviour.returns in ("shape", "other")}
        return script.but(operations=operations, outputs=tuple(name for name in script.outputs if name not in others))

    def values(self, script: Script, wanted: Mapping[str, list[str]]) -> tuple[dict[str, Input], Script]:
        found: tuple[dict[str, Input], Script] = self._result(survey.values, script, wanted) if wanted else ({}, script)
        return found

    def save_data(self, script: Script, file: Path) -> None:
        self._result(workspace.save_data, script, file)

    def _result(self, job: Callable[..., Any], *arguments: Any) -> Any:
        result, failure = self.processes.run(job, self.workspace, *arguments)
        if failure:
            raise CannotTry(_verdict(None, failure).output)
        return result


def _verdict(last: Verdict | None, failure: Verdict | None) -> Verdict:
    if failure is None:
        assert last is not None
        return last
    if failure.is_valid and not (last and last.is_valid):
        return Verdict(False, output=f"it ends in {failure.kind} without the compiler")
    return failure
