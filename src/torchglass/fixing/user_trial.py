"""Judges a patch that a person or another tool wrote, as `fix` judges its own."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from typing import Any

from torchglass.containment.sandbox import Sandbox
from torchglass.dump.text import one_line
from torchglass.fixing import judging, summary, user_patch
from torchglass.fixing.files import Files
from torchglass.fixing.program import EXTRA_SECONDS, Program
from torchglass.fixing.referee import WholeRuns

WRONG, NO_HELP, HELPS = "wrong", "does not help", "helps"


class UserTrial:
    def __init__(self, diff: bytes) -> None:
        """Raises `NotApplicable` if the diff does not apply."""
        self.files = Files(time.time())
        self.texts = user_patch.applied(diff, self.files)

    def run(self, sandbox: Sandbox, command: Sequence[str], calls: int | None) -> None:
        """Raises `Unfixable`."""
        program = Program(sandbox, command, self.files, calls, EXTRA_SECONDS)
        self._referee = WholeRuns(program, original := program.run("as it is", {}, is_reference=True))
        self._tried = program.run("with the patch", self.texts, makes_up=True)
        # A function that differs from eager without the patch too is not held against it.
        self.verdict, self.reason = WRONG, self._referee.wrongness(self._tried, (), set())
        if self.reason is None:
            before, after = judging.counts(original.outcome), judging.counts(self._tried.outcome)
            is_faster = any(
                each.is_clear and each.after < each.before for each in judging.speeds(self._tried, original)
            )
            self.reason = self._referee.loss(self._tried, is_faster)
            if self.reason is None and not (after[:3] < before[:3] or is_faster):
                self.reason = "it removes no graph break, recompile or error, and no call is clearly faster"
            self.verdict = NO_HELP if self.reason else HELPS

    def lines(self) -> Iterator[str]:
        if self.verdict == WRONG:
            yield one_line(f"the patch is wrong: {self.reason}.", 900)
            return
        yield from summary.comparison(self._referee, self._tried, ())
        yield (
            f"the patch does not help: {self.reason}."
            if self.reason
            else "the patch helps, and no difference was found."
        )

    def as_json(self) -> dict[str, Any]:
        candidate = {"what": "the given patch", "verdict": self.verdict, "reason": self.reason}
        return {
            "candidates": [candidate],
            **summary.measurements(self._referee, self._tried, judging.problems(self._tried.outcome)),
        }
