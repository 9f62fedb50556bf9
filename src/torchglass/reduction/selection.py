"""Tries each saved call of each graph by itself, to find one that fails."""

from __future__ import annotations

import pickle
from pathlib import Path

from torchglass.dump.text import one_line
from torchglass.messages import say
from torchglass.reduction.processes import Processes
from torchglass.reduction.shrinker import Shrinker
from torchglass.reduction.store import GraphCall, InputStore
from torchglass.reduction.trials import CannotTry, Trials
from torchglass.reduction.verdicts import Verdict
from torchglass.reduction.workspace import Workspace
from torchglass.reproduction.script import Script


class Selection:
    def __init__(self, graphs: Path, processes: Processes) -> None:
        self._graphs, self._processes = graphs, processes
        self.agreed = 0
        """How many trials gave eager's results."""
        self.left_out = [file.read_text(encoding="utf-8") for file in sorted(graphs.glob("*.txt"))]
        """A sentence for each graph that could not be tried."""

    def first_failing(self) -> Shrinker | None:
        """Begin with the graphs whose compile or call did not return, and take the first calls before later ones."""

        def order(file: Path) -> tuple[bool, bool, Path]:
            graph, which, _ = file.name.split(".")
            return not (self._graphs / f"{graph}.suspect").exists(), which != "first", file

        for file in sorted(self._graphs.glob("*.call"), key=order):
            call: GraphCall = pickle.loads(file.read_bytes())  # Our own process wrote it.
            trials = Trials(self._processes, Workspace(self._graphs, InputStore(call.tensors), call.path))
            for script in call.forms:
                try:
                    if found := self._failure(trials, script, call.label):
                        return Shrinker(trials, *found)
                except CannotTry as reason:
                    if script is call.forms[-1]:  # The form with its subgraphs in line need not be valid.
                        self._leave_out(f"a call of graph {call.label}", str(reason))
        return None

    def _leave_out(self, what: str, reason: str) -> None:
        if (note := one_line(f"{what} was not checked: {reason}", 300)) not in self.left_out:
            self.left_out.append(note)

    def _failure(self, trials: Trials, script: Script, label: str) -> tuple[Script, Verdict] | None:
        script = trials.surveyed(script)
        verdict = trials.run(script)
        if not verdict.is_valid and (forward := trials.run(script.but(has_backward=False))).is_valid:
            # An operator may have no derivative, which the program never asked for.
            self._leave_out(f"the backward of graph {label}", verdict.output)
            script, verdict = script.but(has_backward=False), forward
        if script.draws and verdict.kind is None and (alone := trials.run(script.but(compares=False))).kind:
            # Drawing as eager does hides a crash in the compiler's own random numbers.
            script, verdict = script.but(compares=False), alone
        if not verdict.is_valid or (verdict.passes and verdict.output):
            raise CannotTry(verdict.output)
        if verdict.kind is None:
            self.agreed += 1
            return None
        if trials.run_again(script).kind != verdict.kind:
            say(f"a graph failed with {verdict.kind}, but that does not repeat.")
            return None
        # Dynamo captured the program's own graph, so its failure to capture ours is not the program's.
        has_subgraph = any("higher_order" in each.template for each in script.operations)
        is_dynamos_doing = has_subgraph or (verdict.exception and verdict.check is None)
        if is_dynamos_doing and (captured := trials.run(script.with_backend("eager"))).kind == verdict.kind:
            raise CannotTry(f"Dynamo cannot capture it from a script: {captured.output}")
        return script, verdict
