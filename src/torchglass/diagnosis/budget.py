"""Holds a run to limits, or to what an earlier run did."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass

from torchglass.diagnosis.findings import Finding, identity, is_cold_cache, is_harmless, recompiles_in, runs_eagerly
from torchglass.dump.run_time import RunTime
from torchglass.dump.text import count, one_line


@dataclass(frozen=True)
class Verdict:
    statement: str
    offenders: list[Finding]
    """Empty if the run passes."""


def recompiles_within(findings: list[Finding], limit: int) -> Verdict:
    """Every frame that is compiled again counts, on the rank that has most."""
    recompiles = [finding for finding in findings if recompiles_in(finding)]
    by_rank: Counter[int] = Counter()
    for finding in recompiles:
        by_rank.update(dict.fromkeys(finding.ranks or [-1], recompiles_in(finding)))
    return _within(max(by_rank.values(), default=0), "recompile", limit, recompiles)


def graph_breaks_within(findings: list[Finding], limit: int) -> Verdict:
    """Each line that breaks a graph counts once."""
    breaks = [finding for finding in findings if finding.kind == "graph_break"]
    return _within(len(breaks), "graph break", limit, breaks)


def _within(number: int, noun: str, limit: int, findings: list[Finding]) -> Verdict:
    statement = f"{count(number, noun)}, {'over' if number > limit else 'within'} the limit of {limit}"
    return Verdict(statement, findings if number > limit else [])


def no_problems(findings: list[Finding]) -> Verdict:
    problems = [finding for finding in findings if not is_harmless(finding)]
    return Verdict(count(len(problems), "finding"), problems)


def no_worse_than(findings: list[Finding], baseline: list[Finding]) -> Verdict:
    """Allow what the baseline has, and nothing worse."""
    before, now = defaultdict(lambda: (0, 0), tally(baseline)), tally(findings)
    grown = {key for key, (number, eager) in now.items() if number > before[key][0] or eager > before[key][1]}
    worse = [finding for finding in findings if identity(finding) in grown and not is_cold_cache(finding)]
    return Verdict(f"{count(len(worse), 'finding')} new or worse", worse)


def tally(findings: list[Finding]) -> dict[object, tuple[int, int]]:
    """How bad each is: its count, and how often it makes a function run eagerly. Times are too noisy to judge by."""
    totals: dict[object, tuple[int, int]] = {}
    for finding in findings:
        number, eager = totals.get(identity(finding), (0, 0))
        totals[identity(finding)] = number + (finding.count or 1), eager + runs_eagerly(finding)
    return totals


def speedup_at_least(run: RunTime, least: float) -> tuple[str, bool]:
    """Word how the functions that have a verdict compare with the limit, and say whether all reach it."""
    slowest = min((each for each in run.functions if each.speedup), key=lambda each: each.speedup or 0)
    is_met = (slowest.speedup or 0) >= least
    name = one_line(slowest.place.function)
    return f"{name} has a speed-up of {slowest.speedup:.2f}, {'at least' if is_met else 'under'} {least:g}", is_met
