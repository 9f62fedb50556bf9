"""Words what a search, or the trial of somebody's own patch, came to, and gives the same as JSON."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from typing import Any

from torchglass.diagnosis.findings import Finding, edits_of, identity, recompiles_in
from torchglass.diagnosis.layout import where
from torchglass.dump.text import count, duration, one_line, short_duration
from torchglass.fixing import judging, overlay, rebasing
from torchglass.fixing.files import Files, text_of
from torchglass.fixing.program import Evidence
from torchglass.fixing.proposals import Proposal, Trial
from torchglass.fixing.referee import WholeRuns
from torchglass.fixing.search import Search
from torchglass.formats.files import is_library, module_name_of
from torchglass.rules.edits import Edit
from torchglass.trials.runs import Outcome

_LONGEST_LINE = 900
KEPT, REJECTED, WITHHELD = "kept", "rejected", "needs --unsafe"


def lines(search: Search, best: Trial) -> Iterator[str]:
    return (one_line(line, _LONGEST_LINE) for line in _lines(search, best))


def _candidates(search: Search, best: Trial) -> Iterator[tuple[str, Proposal, str]]:
    """Yield each edit that was considered, with its verdict and the reason."""
    kept, left = {each.gist for each in best.proposals}, set(map(identity, search.proposer.problems(best)))
    yield from ((KEPT, each, "") for each in best.proposals)
    yield from (
        (REJECTED, each, reason) for gist, (each, reason) in search.proposer.rejected.items() if gist not in kept
    )
    yield from ((WITHHELD, each, "") for each in search.proposer.withheld.values() if identity(each.finding) in left)


def _lines(search: Search, best: Trial) -> Iterator[str]:
    explained = set()
    for verdict, proposal, reason in _candidates(search, best):
        edit = proposal.edit
        endings = {
            KEPT: f". Unsafe: {edit.caveat}" if edit.caveat else "",
            REJECTED: f", because {reason}",
            WITHHELD: f". Then {edit.caveat}",
        }
        yield f"{verdict}: {_place(search.proposer.files, proposal)}: {edit.what}{endings[verdict]}."
        explained |= set() if verdict == KEPT else {identity(proposal.finding)}
    for finding in (left := search.proposer.problems(best)):
        why = "" if identity(finding) in explained else edits_of(finding).obstacle or "no rewrite applies"
        yield f"remains: {where(finding)}: {finding.summary} [{finding.rule}]" + (
            f". Not edited: {why}." if why else ""
        )
    if not best.proposals:
        failure = search.original.outcome.failure
        yield from [f"the program {failure}, and with the compiler off it does not."] if failure else ()
        yield (
            "no patch." if left or failure else "nothing to fix: no graph break, recompile or compile error was found."
        )
        return
    yield from comparison(search.referee, best.evidence, best.edits)
    if any(map(is_library, best.texts)):
        yield (
            "no library is written to: a new module has the patched functions, "
            "and at its end a diff for their maintainers."
        )


def _place(files: Files, proposal: Proposal) -> str:
    """A finding in a library stands at the user's call, which would not tell its edits apart."""
    edit = proposal.edit
    if not is_library(edit.file):
        return where(proposal.finding)
    if not edit.lines:
        return f"{where(proposal.finding)} (in {module_name_of(edit.file)})"
    original = text_of(files.original(os.path.realpath(edit.file)))
    line = rebasing.line_in(original, edit.source or original, min(edit.lines))
    return f"{os.path.basename(edit.file)}:{line} (in {module_name_of(edit.file)})"


def comparison(referee: WholeRuns, tried: Evidence, edits: Sequence[Edit]) -> Iterator[str]:
    """Say what changed from the original, and what that rests on."""
    before, after = _figures(referee.original.outcome), _figures(tried.outcome)
    times = f"compile time {duration(before.pop('compile_seconds'))} -> {duration(after['compile_seconds'])}"
    is_comparable = not (_used_a_cache(referee.original.outcome) or _used_a_cache(tried.outcome))
    changes = [f"{name} {before[name]} -> {after[name]}" for name in before]
    yield ", ".join([*changes, times] if is_comparable else changes) + "."
    yield _speed(next(judging.speeds(tried, referee.original), None))
    yield from (one_line(f"{each}.", _LONGEST_LINE) for each in referee.grounds(tried, edits))
    cut = f", each ended after {count(calls, 'call')}" if (calls := referee.program.calls) else ""
    yield f"that took {count(referee.program.runs, 'run')}{cut}."


def of_search_as_json(search: Search, best: Trial) -> dict[str, Any]:
    candidates = [
        {
            **_about(each.finding),
            "what": each.edit.what,
            "caveat": each.edit.caveat or None,
            "verdict": verdict,
            "reason": reason or None,
        }
        for verdict, each, reason in _candidates(search, best)
    ]
    return {
        "candidates": candidates,
        "library_diff": overlay.upstream_diff(search.proposer.files, best.texts) or None,
        **measurements(search.referee, best.evidence, search.proposer.problems(best)),
    }


def measurements(referee: WholeRuns, tried: Evidence, left: Sequence[Finding]) -> dict[str, Any]:
    speed = next(judging.speeds(tried, referee.original), None)
    made_up = [
        {name: value or None for name, value in vars(each).items() if name != "may_raise"}
        for each in tried.answer.made_up
    ]
    return {
        "before": _figures(referee.original.outcome) | {"call_seconds": speed and speed.before},
        "after": _figures(tried.outcome) | {"call_seconds": speed and speed.after},
        "speed_differs_clearly": speed and speed.is_clear,
        "compared_calls": sum(each.is_compared for each in tried.answer.tried),
        "made_up_inputs": made_up,
        "branch_outcomes": tried.answer.sides,
        "remaining": [{**_about(each), "summary": each.summary} for each in left],
        "runs": referee.program.runs,
    }


def _about(finding: Finding) -> dict[str, Any]:
    return {"file": finding.file, "line": finding.line, "rule": finding.rule}


def _figures(outcome: Outcome) -> dict[str, Any]:
    found, histories = outcome.diagnosis.findings, outcome.histories.values()
    graphs = (sum(each.metric("graph_op_count") > 0 for each in history.compiles.values()) for history in histories)
    return {
        "graphs": max(graphs, default=0),
        "breaks": sum(each.kind == "graph_break" for each in found),
        "recompiles": sum(map(recompiles_in, found)),
        "compile_seconds": round(sum(outcome.diagnosis.phases.values()), 3),
    }


def _used_a_cache(outcome: Outcome) -> bool:
    """A trial fills PyTorch's cache for the run that confirms it, which then seems to compile much faster."""
    compiles = (each for history in outcome.histories.values() for each in history.compiles.values())
    return any(lookup.state == "hit" for each in compiles for lookup in each.lookups)


def _speed(speed: judging.Speed | None) -> str:
    if speed is None:
        return "no call could be timed both before and after, so no gain was seen."
    times = f"a call {short_duration(speed.before)} -> {short_duration(speed.after)}"
    if not speed.is_clear:
        return f"{times}: no clear gain in speed."
    ratio = speed.before / speed.after
    return f"{times}: {max(ratio, 1 / ratio):.1f} times {'faster' if ratio > 1 else 'slower'}."
