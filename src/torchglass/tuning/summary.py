"""Says what came of a search, in words and as JSON."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from torchglass.dump.text import count, duration, short_duration
from torchglass.tuning import ranking, settings
from torchglass.tuning.ranking import Row
from torchglass.tuning.search import Search


def lines(search: Search) -> Iterator[str]:
    winner, before = search.winner, search.as_it_is
    if search.stop:
        yield f"the search ended early: {search.stop}. This is the best so far."
    if search.survey.has_cuda:
        yield "measuring time and memory on a GPU has not been tested."
    yield verdict(search)
    if before and winner and winner is not before:
        yield from (f"{each}." for each in _caveats(winner, search))
        if found := search.confirmation:
            compared = (
                f" It agrees with eager in the {count(found.compared, 'call')} compared." if found.compared else ""
            )
            yield f"the patched program ran for {found.steps:,} steps, with {count(found.graphs, 'graph')}.{compared}"
        else:
            yield "the patched program has not been run."
    yield f"tuning took {duration(search.seconds)}."


def verdict(search: Search) -> str:
    winner, before = search.winner, search.as_it_is
    if before is None:
        return "the unchanged program was not measured, so there is no patch. Allow more time with --minutes."
    if winner is None:
        return "every row is ruled out, so there is no patch."
    if winner is before:
        return "nothing is clearly faster than the unchanged program, so there is no patch."
    return f"the best is {winner.name}: {_gain(winner, before, search.goal.steps)}."


def _gain(winner: Row, before: Row, steps: int | None) -> str:
    def words(row: Row) -> str:
        start = f" after {duration(row.cold)} of compiling" if row.choice.regions else ""
        return duration(row.total(steps)) if steps else f"{short_duration(row.step or 0)} a step{start}"

    job = f" for {steps:,} steps" if steps else ""
    if before.is_usable:
        return f"{words(winner)}{job}, against {words(before)} without the patch"
    return f"{words(winner)}{job}. The unchanged program was ruled out: {before.problem}"


def _caveats(winner: Row, search: Search) -> Iterator[str]:
    yield from winner.caveats
    removed = [each.own for name, each in search.survey.regions.items() if name not in winner.choice.regions]
    if any(each and each.keeps_wrapper for each in removed):
        yield "torch.compiler.disable compiles nothing, and keeps the prefix _orig_mod that your checkpoints may have"
    if any(each and each.changes_keys for each in removed):
        yield "the keys of state_dict() lose the prefix _orig_mod. No code that saves or loads them was found"
    if settings.is_lower_precision(winner.choice):
        yield f"unsafe: it has lower precision, with a relative error of up to {winner.error:.1g} in one call"
    if settings.OWN_RANDOM in winner.choice.settings:
        yield "unsafe: its random numbers differ from eager's. Only the row without that setting was compared"
    if settings.FREEZING in winner.choice.settings:
        yield "freezing is for inference: compiled code will not see a later change to a weight"


def as_json(search: Search, patch: str) -> dict[str, Any]:
    survey, lengths, steps = search.survey, ranking.best_from(search.rows), search.goal.steps
    return {
        "format": 1,
        "step": {"description": survey.step, "seen": survey.steps, "seconds": survey.split},
        "candidates": [_candidate(row, row is search.winner, lengths.get(row), steps) for row in search.rows],
        "patch": patch,
        "confirmed": search.confirmation is not None,
        "stopped": search.stop,
        "seconds": search.seconds,
    }


def _candidate(row: Row, is_winner: bool, best_from: int | None, steps: int | None) -> dict[str, Any]:
    measured = {
        "cold_seconds": row.cold,
        "warm_seconds": row.warm,
        "step_seconds": row.step,
        "step_low": row.low,
        "step_high": row.high,
        "total_seconds": row.total(steps) if steps else None,
        "peak_bytes": row.peak_bytes,
        "graphs": row.graphs,
    }
    return {
        "name": row.name,
        "places": sorted(row.choice.regions),
        "settings": list(row.choice.settings),
        "as_it_is": row.is_as_it_is,
        "winner": is_winner,
        "ruled_out": row.problem,
        **(dict.fromkeys(measured) if row.step is None else measured),
        "best_from": best_from,
        "compared": row.compared,
        "not_compared": row.limit,
        "relative_error": row.error,
    }
