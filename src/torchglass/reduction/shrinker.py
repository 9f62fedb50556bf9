"""Holds the smallest script that fails so far, and takes another only if that fails in the same way."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from torchglass.dump.text import count
from torchglass.messages import say
from torchglass.reduction import writing
from torchglass.reduction.trials import Trials
from torchglass.reduction.verdicts import Verdict
from torchglass.reproduction.script import Script


class Shrinker:
    def __init__(self, trials: Trials, script: Script, verdict: Verdict) -> None:
        self.trials, self.script, self.verdict = trials, script, verdict
        self.first = script, verdict
        self.without_data: tuple[Script, Verdict] | None = None
        """The smallest that needed no data file. A later cut may need one again."""
        self.rounds = 0
        self._seen = {writing.identity(script)}
        self._programs_own = trials.workspace.store.digests()

    def shrink(self, passes: Sequence[Callable[[Shrinker], None]]) -> None:
        """Run the passes in turn, until each has run once more without helping."""
        idle = 0
        while True:
            self.rounds += 1
            for shrink in passes:
                before = self.script
                shrink(self)
                idle = idle + 1 if self.script is before else 0
                if idle == len(passes):
                    return

    def first_of(self, scripts: Iterable[Script], checks_sizes: bool = False) -> bool:
        return any(self.attempt(script, checks_sizes) for script in scripts)

    def attempt(self, script: Script, checks_sizes: bool = False) -> bool:
        if (identity := writing.identity(script)) in self._seen:
            return False
        verdict = self.trials.run(script, checks_sizes)
        if is_taken := verdict.is_like(self.first[1]):
            if len(script.operations) < len(self.script.operations):
                say(f"trial {self.trials.count}: it still fails with {count(len(script.operations), 'operation')}")
            self.script, self.verdict = script, verdict
            self.without_data = self.without_data if script.stored else (script, verdict)
            self._seen.add(identity)
        store = self.trials.workspace.store
        store.remove(store.digests() - self._programs_own - {each.digest for each in self.script.stored.values()})
        return is_taken

    def best(self) -> tuple[Script, Verdict]:
        return self.without_data or (self.script, self.verdict)
