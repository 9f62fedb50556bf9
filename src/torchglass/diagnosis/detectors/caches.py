"""Finds the graphs that PyTorch's caches on disk did not serve."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

from torchglass.diagnosis.detectors import blocks
from torchglass.diagnosis.findings import Finding, finding_for
from torchglass.dump.events import CacheLookup
from torchglass.dump.history import Compile
from torchglass.dump.text import count, one_line
from torchglass.formats.sources import without_addresses
from torchglass.rules.context import Context

_NAMES = {"fx_graph": "Inductor's graph cache", "aotautograd": "the AOTAutograd cache"}


def findings(context: Context) -> Iterator[Finding]:
    missed: list[tuple[Compile, CacheLookup]] = []
    bypassed: dict[str, list[tuple[Compile, CacheLookup]]] = {}
    for compile in context.history.all_compiles:
        if miss := _first(compile, "miss"):
            missed.append((compile, miss))
        if bypass := _first(compile, "bypass"):
            reason = without_addresses(bypass.reason or "PyTorch gave no reason")
            bypassed.setdefault(one_line(reason.partition("\n")[0]).rstrip(". "), []).append((compile, bypass))
    for reason, lookups in bypassed.items():
        summary = f"bypassed {_name(lookups)}, and will do so in every run: {reason}"
        yield _finding(context, lookups, summary, reason)
    if missed:
        stale = any(lookup.reason == "guard_miss" for _, lookup in missed)
        why = "its entry was for other sizes" if stale else "it had no entry for this code, these inputs and settings"
        yield _finding(context, missed, f"missed {_name(missed)}: {why}", "cold")


def _first(compile: Compile, state: str) -> CacheLookup | None:
    """Return a lookup that ended in this state. Inductor's own comes first, since it saves far more time."""
    lookups = [lookup for lookup in compile.lookups if lookup.state == state]
    return min(lookups, key=lambda lookup: lookup.cache != "fx_graph", default=None)


def _name(lookups: list[tuple[Compile, CacheLookup]]) -> str:
    return " and ".join(dict.fromkeys(_NAMES.get(lookup.cache, lookup.cache) for _, lookup in lookups))


def _finding(context: Context, lookups: list[tuple[Compile, CacheLookup]], what: str, cause: str) -> Finding:
    compiles = [compile for compile, _ in lookups]
    slowest = max(compiles, key=lambda compile: compile.seconds or 0)
    names = list(dict.fromkeys(filter(None, (context.history.name_of(each) for each in (slowest, *compiles)))))
    owners = f" of {', '.join(names[:3])}{' and others' if len(names) > 3 else ''}" if names else ""
    return finding_for(
        context,
        context.advise("cache_miss", dataclasses.replace(lookups[0][1], reason=cause)),
        context.home(slowest),
        context.history.name_of(slowest),
        f"{count(len(compiles), 'graph')}{owners} {what}",
        cause=cause,
        compiles=compiles,
        count=len(compiles),
        details=blocks.saving(context, slowest) if cause == "cold" else (),
        seconds=sum(compile.backend_seconds for compile in compiles) or None,
    )
