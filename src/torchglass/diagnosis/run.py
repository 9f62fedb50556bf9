"""Diagnoses a run, one process after another, so that only one process's record is in memory at a time."""

from __future__ import annotations

import dataclasses
import os
from collections import Counter
from collections.abc import Callable, Sequence

from torchglass.diagnosis import gaps, ignores, timing
from torchglass.diagnosis.detectors import (
    breaks,
    caches,
    cudagraphs,
    errors,
    large_graphs,
    numerics,
    prefixes,
    ranks,
    recompiles,
    speed,
    uncompiled,
)
from torchglass.diagnosis.findings import (
    Finding,
    compiles_of,
    identity,
    is_cold_cache,
    is_harmless,
    is_named_by,
    urgency,
)
from torchglass.diagnosis.layout import where
from torchglass.dump.history import History
from torchglass.dump.processes import Process
from torchglass.dump.run_time import RunTime
from torchglass.dump.text import count, duration, one_line
from torchglass.rules import kinds_by_id
from torchglass.rules.context import Context

_LONGEST_SENTENCE = 1000
_MOST_NOTES = 12
_DETECTORS = (errors, speed, uncompiled, cudagraphs, caches, numerics, prefixes, large_graphs)


@dataclasses.dataclass(frozen=True)
class Diagnosis:
    findings: list[Finding]
    """Costliest first."""
    notes: list[str]
    """What could not be read or checked, each said once."""
    divergences: list[ranks.Divergence]
    verdict: str
    """One line that sums up the run."""
    compiles: int
    """How many frames Dynamo took up, in all processes."""
    phases: dict[str, float]
    """Seconds of compile time by phase, in the slowest process."""
    gaps: list[gaps.Gap]
    run_time: RunTime


def diagnose(processes: Sequence[Process], visit: Callable[[Process, History], None] | None = None) -> Diagnosis:
    """Diagnose a run. `visit` is given each history too, which saves a view from reading it again."""
    run = _Run()
    for process in processes:
        run.add(process, history := process.history())
        if visit:
            visit(process, history)
        del history
    return run.diagnosis()


class _Run:
    def __init__(self) -> None:
        self._findings: dict[object, Finding] = {}
        self._ranks: dict[object, list[int]] = {}
        self._compiles: dict[object, list[tuple[str, int]]] = {}
        self._comparison = ranks.RankComparison()
        self._notes: dict[str, None] = {}
        self._phases: dict[str, float] = {}
        self._frames: list[int] = []
        self._compiled = self._exported = 0
        self._run_time = RunTime()
        self._gaps: dict[gaps.Gap, None] = {}

    def add(self, process: Process, history: History) -> None:
        context = Context(history, process.text)
        findings = recompiles.with_recompiles(context, list(breaks.findings(context)))
        findings = speed.with_costs(context, findings)
        findings += [finding for detector in _DETECTORS for finding in detector.findings(context)]
        self._run_time.add(history, process.rank, speed.next_steps(context, findings), speed.homes(context))
        repeats: Counter[object] = Counter()
        for finding in findings:
            same = identity(finding), os.path.basename(finding.file or ""), finding.line
            repeats[same] += 1  # Only another process's findings are the same as this one's.
            self._merge((same, repeats[same]), finding, process)
        if process.rank is not None and process.rank not in self._comparison.ranks:
            self._comparison.add(process.rank, context, findings)
        elif process.rank is not None and "(" in process.name:
            self._notes["Some ranks appear more than once, perhaps from two runs. Only one of each is compared."] = None
        missed = list(gaps.gaps_in(process, history))
        self._gaps.update(dict.fromkeys(missed))
        lacking = (f"Not available: {lack.what}: {lack.reason}." for lack in history.lacking if not lack.stages)
        self._notes.update(dict.fromkeys([*(gap.note for gap in missed if gap.note), *process.damage, *lacking]))
        self._frames += filter(None, [len(history.compiles) or len(history.other.artifacts[:1])])
        self._compiled = max(self._compiled, history.compiled_frames)
        self._exported = max(self._exported, history.exported_graphs)
        # What belongs to no frame is mostly workers building kernels, for which a frame's own time has the wait.
        phases = timing.by_phase(history.compiles.values() or [history.other])
        self._phases = max(self._phases, phases, key=lambda each: sum(each.values()))

    def _merge(self, key: object, finding: Finding, process: Process) -> None:
        """Keep, of equal findings, that of the process where it cost most."""
        worst = self._findings.setdefault(key, finding)
        if (finding.count or 0, finding.seconds or 0) > (worst.count or 0, worst.seconds or 0):
            self._findings[key] = finding
        self._ranks.setdefault(key, []).extend([] if process.rank is None else [process.rank])
        self._compiles.setdefault(key, []).extend((process.name, number) for _, number in compiles_of(finding))

    def diagnosis(self) -> Diagnosis:
        merged = [
            dataclasses.replace(each, ranks=sorted({*self._ranks[key]}) or None, _compiles=tuple(self._compiles[key]))
            for key, each in self._findings.items()
        ]
        found = sorted((*merged, *self._comparison.findings()), key=_cost)
        findings = [_printable(finding) for finding in found if not self._is_ignored(finding)]
        notes = [one_line(note, _LONGEST_SENTENCE) for note in self._notes]
        if len(notes) > _MOST_NOTES:
            notes[_MOST_NOTES:] = [f"And {count(len(notes) - _MOST_NOTES, 'more note')} like these."]
        divergences, verdict = self._comparison.divergences(), self._verdict(findings, len(found) - len(findings))
        return Diagnosis(
            findings, notes, divergences, verdict, sum(self._frames), self._phases, list(self._gaps), self._run_time
        )

    def _is_ignored(self, finding: Finding) -> bool:
        if (named := ignores.named_rules(finding)) is None:
            return False
        if is_named_by(finding, named):
            self._notes[f"Ignored, as the comment at {where(finding)} asks: {finding.rule}."] = None
        elif not named or not all(name in kinds_by_id() for name in named):
            right = f"# torchglass: ignore[{finding.rule}]"
            self._notes[f"The comment at {where(finding)} must name a rule. For its finding, write `{right}`."] = None
        return is_named_by(finding, named)

    def _verdict(self, findings: list[Finding], ignored: int) -> str:
        but = gaps.but(self._gaps)
        if findings and not self._frames:
            return f"{count(len(findings), 'finding')}{but}. Nothing was compiled."
        if not self._frames and (tuned := self._run_time.tuned):
            return f"This is the result of `torchglass tune`: {tuned.verdict}"
        if not (self._frames or findings):
            return f"No compile is recorded{but}." if but else "Nothing was compiled, so there is nothing to explain."
        compiled = f"{count(self._compiled, 'frame')} compiled in {duration(sum(self._phases.values()))}"
        if self._exported:
            exported = f"torch.export traced {count(self._exported, 'graph')}"
            compiled = f"{exported}, and {compiled}" if self._compiled else exported
        if len(self._frames) > 1:
            compiled += f", in the slowest of {len(self._frames)} processes"
        cold = [finding for finding in findings if is_cold_cache(finding)]
        if number := sum(not is_harmless(finding) for finding in findings):
            problems = count(number, "finding")
        else:
            problems = "No findings in what could be checked" if but else "No problems found"
        problems += f", apart from {ignored} ignored" if ignored else ""
        missed = count(sum(finding.count or 0 for finding in cold), "graph")
        return f"{problems}{but}: {compiled}." + (f" The cache was cold: it missed for {missed}." if cold else "")


def _cost(finding: Finding) -> tuple[int, float, float]:
    """Rank by urgency, and then by time. So a function that now runs eagerly comes before any that is only slow."""
    return urgency(finding), -(finding.run_seconds or 0), -(finding.seconds or 0)


def _indented_line(line: str) -> str:
    return " " * (len(line) - len(line.lstrip(" "))) + one_line(line, _LONGEST_SENTENCE)


def _printable(finding: Finding) -> Finding:
    def clean(text: str | None) -> str | None:
        return text and one_line(text, _LONGEST_SENTENCE)

    return dataclasses.replace(
        finding,
        function=clean(finding.function),
        summary=one_line(finding.summary, _LONGEST_SENTENCE),
        fix=clean(finding.fix),
        code=clean(finding.code),
        new_code=finding.new_code and "\n".join(map(_indented_line, finding.new_code.split("\n"))),
        details=[one_line(detail, _LONGEST_SENTENCE) for detail in finding.details],
        related=[dataclasses.replace(at, note=one_line(at.note, _LONGEST_SENTENCE)) for at in finding.related],
    )
