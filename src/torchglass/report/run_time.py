"""Packs what `profile` and `tune` measured, and chooses what the first screen says of it."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

from torchglass.diagnosis import run_time_text
from torchglass.diagnosis.findings import measured_in
from torchglass.diagnosis.run import Diagnosis
from torchglass.dump.events import Place
from torchglass.dump.run_time import Function
from torchglass.dump.source_files import line_in


def packed(diagnosis: Diagnosis, sources: Mapping[str, str]) -> dict[str, Any] | None:
    """Return the data of the Run time view, or None if nothing was measured."""
    run = diagnosis.run_time
    # That a function is slower than eager is its verdict, which its card has already.
    causes = [(at, each) for at, each in enumerate(diagnosis.findings) if each.kind != "slower_than_eager"]
    functions = [
        {
            "function": function.place.function,
            "place": function.shown_at,
            "outcome": _outcome(function),
            "verdict": run_time_text.verdict(function),
            "parts": list(function.parts.items()),
            "details": [*filter(None, [run_time_text.calls(function)]), *run_time_text.evidence(function, run)],
            "difference": next(map(run_time_text.in_which_call, function.differences), None),
            "next": function.next_step,
            "findings": [at for at, each in causes if measured_in(each) == function.place],
        }
        for function in run_time_text.most_urgent_first(run)
    ]
    lines = run.lines
    total = sum(line.seconds for line in lines) or 1
    costs = [
        {
            **_quoted(each.place, sources),
            "seconds": each.seconds,
            "share": each.seconds / total,
            "is_shared": each.is_shared,
        }
        for each in lines
    ]
    whole = list(run_time_text.of_the_whole(run))
    results = " ".join(run_time_text.of_all_results(run))
    return {"functions": functions, "lines": costs, "whole": whole, "results": results} if functions else None


def of_tuning(diagnosis: Diagnosis, sources: Mapping[str, str]) -> dict[str, Any] | None:
    """Return the result of `tune`, or None if the dump is not of that command."""
    if (tuned := diagnosis.run_time.tuned) is None:
        return None
    return {**dataclasses.asdict(tuned), "place": tuned.place and _quoted(tuned.place, sources)}


def _outcome(function: Function) -> str:
    if function.differences:
        return "differs"
    if function.speedup is None:
        return "timed"
    return "faster" if function.is_faster else "slower" if function.is_slower else "even"


def _quoted(place: Place, sources: Mapping[str, str]) -> dict[str, Any]:
    return {"file": place.file, "line": place.line, "code": line_in(sources.get(place.file, ""), place.line).strip()}
