"""Compares two runs: their findings, each pair of processes, and their times."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from torchglass.comparison.cache_keys import changed_keys
from torchglass.comparison.processes import GRAPHS, KERNELS, SETTINGS, Difference, differences
from torchglass.diagnosis import layout
from torchglass.diagnosis.budget import tally
from torchglass.diagnosis.findings import Finding, identity, is_cold_cache
from torchglass.diagnosis.gaps import Gap
from torchglass.diagnosis.layout import name_ranks
from torchglass.diagnosis.run import Diagnosis, diagnose
from torchglass.dump.processes import Process
from torchglass.dump.text import duration, short_duration

FINDINGS, PROCESSES = "Findings", "Processes"
_SECTIONS = (FINDINGS, PROCESSES, GRAPHS, KERNELS, SETTINGS)
_NOTICEABLE_RATIO, _NOTICEABLE_SECONDS = 1.5, 1.0


@dataclass(frozen=True)
class Comparison:
    differences: list[Difference]
    times: list[str]
    """These differ between any two runs, so they are no `differences`."""
    notes: list[str]
    gaps: list[Gap]
    run_times: list[str]


def compare(first: Sequence[Process], second: Sequence[Process]) -> Comparison:
    old, new = diagnose(first), diagnose(second)
    found = [*_of_findings(old.findings, new.findings), *_of_processes(first, second)]
    found.sort(key=lambda difference: _SECTIONS.index(difference.section))
    keys = [line for a, b in zip(first[:1], second, strict=False) for line in changed_keys(a.history(), b.history())]
    notes = list(dict.fromkeys([*old.notes, *new.notes]))
    return Comparison(found, [*_of_times(old, new), *keys], notes, old.gaps + new.gaps, list(_of_run_times(old, new)))


def _of_findings(old: list[Finding], new: list[Finding]) -> Iterator[Difference]:
    before, after = tally(old), tally(new)
    signed = [
        (identity(finding), f"{sign} {layout.where(finding)}  {finding.summary}")
        for sign, findings in (("-", old), ("+", new))
        for finding in findings
        if not is_cold_cache(finding)
    ]
    for statement, keys in (
        ("only in A", before.keys() - after.keys()),
        ("only in B", after.keys() - before.keys()),
        ("in both, but not alike", {key for key in before.keys() & after.keys() if before[key] != after[key]}),
    ):
        if lines := tuple(line for key, line in signed if key in keys):
            yield Difference(FINDINGS, statement, lines)


def _of_processes(first: Sequence[Process], second: Sequence[Process]) -> Iterator[Difference]:
    """Compare each process with the one of its name. What differs alike on several ranks is said once."""
    if len(first) == len(second) == 1:
        yield from dict.fromkeys(differences(first[0], second[0]))
        return
    ours, theirs = ({process.name: process for process in side} for side in (first, second))
    for label, side, other in (("A", ours, theirs), ("B", theirs, ours)):
        if alone := [each for name, each in side.items() if name not in other and each.history().compiles]:
            yield Difference(PROCESSES, f"only in {label}: {_names(alone)}")
    where: dict[Difference, list[Process]] = {}
    for name in (name for name in ours if name in theirs):
        for difference in dict.fromkeys(differences(ours[name], theirs[name])):
            where.setdefault(difference, []).append(ours[name])
    for difference, processes in where.items():
        yield dataclasses.replace(difference, statement=f"{difference.statement} ({_names(processes)})")


def _names(processes: list[Process]) -> str:
    ranks = {process.rank for process in processes if process.rank is not None}
    return ", ".join([*(each.name for each in processes if each.rank is None), *([name_ranks(ranks)] if ranks else [])])


def _of_times(old: Diagnosis, new: Diagnosis) -> Iterator[str]:
    rows = {"in all": (sum(old.phases.values()), sum(new.phases.values()))}
    rows |= {phase: (old.phases.get(phase, 0), new.phases.get(phase, 0)) for phase in {**old.phases, **new.phases}}
    for name, times in rows.items():
        if max(times) > max(_NOTICEABLE_RATIO * min(times), min(times) + _NOTICEABLE_SECONDS):
            yield f"{name}: {duration(times[0])} in A, {duration(times[1])} in B"
    cold = [any(map(is_cold_cache, diagnosis.findings)) for diagnosis in (old, new)]
    if cold[0] != cold[1]:
        yield f"PyTorch's caches missed in {'A' if cold[0] else 'B'} only"


def _of_run_times(old: Diagnosis, new: Diagnosis) -> Iterator[str]:
    before = {function.place.function: function for function in old.run_time.functions}
    for after in new.run_time.functions:
        if (earlier := before.get(after.place.function)) and earlier.seconds and after.seconds:
            ratio = earlier.seconds / after.seconds
            change = f"{max(ratio, 1 / ratio):.2f} times {'faster' if ratio > 1 else 'slower'} in B"
            change = (
                change if max(ratio, 1 / ratio) > max(earlier.uncertainty, after.uncertainty) else "no clear difference"
            )
            yield (
                f"{after.place.function}: {short_duration(earlier.seconds)} a call in A, "
                f"{short_duration(after.seconds)} in B: {change}"
            )
