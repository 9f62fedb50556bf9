"""Words what a search came to."""

from __future__ import annotations

from collections.abc import Iterator

from torchglass.diagnosis.findings import identity, recompiles_in
from torchglass.diagnosis.layout import where
from torchglass.diagnosis.timing import duration, short_duration
from torchglass.dump.text import count, one_line
from torchglass.fixing import judging
from torchglass.fixing.proposals import Trial
from torchglass.fixing.search import Search
from torchglass.trials.runs import Outcome


def lines(search: Search, best: Trial) -> Iterator[str]:
    return (one_line(line, 500) for line in _lines(search, best))


def _lines(search: Search, best: Trial) -> Iterator[str]:
    for proposal in best.proposals:
        unsafe = f". Unsafe: {proposal.edit.caveat}" if proposal.edit.caveat else ""
        yield f"kept: {where(proposal.finding)}: {proposal.edit.what}{unsafe}."
    kept = {each.edit for each in best.proposals}
    for edit, (finding, reason) in search.proposer.rejected.items():
        if edit not in kept:
            yield f"rejected: {where(finding)}: {edit.what}, because {reason}."
    left = judging.problems(best.outcome)
    explained = {identity(finding) for finding, _ in search.proposer.rejected.values()}
    for edit, finding in search.proposer.withheld.items():
        if identity(finding) in map(identity, left):
            explained.add(identity(finding))
            yield f"needs --unsafe: {where(finding)}: {edit.what}. Then {edit.caveat}."
    for finding in left:
        why = search.proposer.not_applicable.get(
            identity(finding), "" if identity(finding) in explained else "no rewrite applies"
        )
        yield f"remains: {where(finding)}: {finding.summary} [{finding.rule}]" + (
            f". Not edited: {why}." if why else ""
        )
    if not best.proposals:
        yield "no patch." if left else "nothing to fix: no graph break, recompile or compile error was found."
        return
    before, after = _figures(search.original.outcome), _figures(best.outcome)
    yield ", ".join(f"{name} {before[name]} -> {after[name]}" for name in before) + "."
    yield _speed(next(judging.speeds(best.evidence, search.original.evidence), None))
    yield from (f"{each}." for each in search.referee.grounds(best.evidence, best.edits))
    cut = f", each ended after {count(calls, 'call')}" if (calls := search.program.calls) else ""
    yield f"that took {count(search.program.runs, 'run')}{cut}."


def _figures(outcome: Outcome) -> dict[str, object]:
    found, histories = outcome.diagnosis.findings, outcome.histories.values()
    graphs = (sum(each.metric("graph_op_count") > 0 for each in history.compiles.values()) for history in histories)
    return {
        "graphs": max(graphs, default=0),
        "breaks": sum(each.kind == "graph_break" for each in found),
        "recompiles": sum(map(recompiles_in, found)),
        "compile time": duration(sum(outcome.diagnosis.phases.values())),
    }


def _speed(speed: judging.Speed | None) -> str:
    if speed is None:
        return "no call could be timed both before and after, so no gain was seen."
    times = f"a call {short_duration(speed.before)} -> {short_duration(speed.after)}"
    if not speed.is_clear:
        return f"{times}: no clear gain in speed."
    ratio = speed.before / speed.after
    return f"{times}: {max(ratio, 1 / ratio):.1f} times {'faster' if ratio > 1 else 'slower'}."
