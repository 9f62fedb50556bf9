"""Graphs that PyTorch's caches on disk did not serve."""

from __future__ import annotations

import re
from collections.abc import Iterator

from torchglass.diagnosis import scene
from torchglass.diagnosis.findings import COLD, Finding, found
from torchglass.dump.events import CacheLookup
from torchglass.dump.history import Compile, History
from torchglass.dump.text import count, one_line

_NAMES = {"fx_graph": "Inductor's graph cache", "aotautograd": "the AOTAutograd cache"}
_KEEP = (
    "a second run reuses them if TORCHINDUCTOR_CACHE_DIR names a folder that is kept between runs. "
    "If a rerun misses too, `torchglass diff` on the two dumps shows what changed"
)
_BYPASSES = (
    (
        r"custom.*pass|uuid",
        "make the pass a subclass of torch._inductor.custom_graph_pass.CustomGraphPass whose uuid() names its version",
    ),
    (r"not enabled|disabled", "leave torch._inductor.config.fx_graph_cache on, and force_disable_caches off"),
    (
        r"Unsupported call_(function|method)",
        "PyTorch cannot tell when that function changes. Drop torch.compiler.allow_in_graph from it, so that it is "
        "traced, or call it outside the compiled function",
    ),
    (r"", "remove what the reason names from the compiled function or from Inductor's settings"),
)


def findings(history: History) -> Iterator[Finding]:
    missed: list[tuple[Compile, CacheLookup]] = []
    bypassed: dict[str, list[tuple[Compile, CacheLookup]]] = {}
    for compile in history.all_compiles:
        if miss := _first(compile, "miss"):
            missed.append((compile, miss))
        if bypass := _first(compile, "bypass"):
            reason = re.sub(r" at 0x[0-9a-f]+", "", bypass.reason or "PyTorch gave no reason")
            bypassed.setdefault(one_line(reason.partition("\n")[0]).rstrip(". "), []).append((compile, bypass))
    for reason, lookups in bypassed.items():
        fix = next(fix for pattern, fix in _BYPASSES if re.search(pattern, reason, re.IGNORECASE))
        summary = f"bypassed {_name(lookups)}, and will in every run: {reason}"
        yield _finding(history, lookups, summary, fix, reason)
    if missed:
        stale = any(lookup.reason == "guard_miss" for _, lookup in missed)
        why = "its entry was for other sizes" if stale else "it had no entry for this code, these inputs and settings"
        yield _finding(history, missed, f"missed {_name(missed)}: {why}", _KEEP, COLD)


def _first(compile: Compile, state: str) -> CacheLookup | None:
    """Inductor's own comes first, since it saves far more time."""
    lookups = [lookup for lookup in compile.lookups if lookup.state == state]
    return min(lookups, key=lambda lookup: lookup.cache != "fx_graph", default=None)


def _name(lookups: list[tuple[Compile, CacheLookup]]) -> str:
    return " and ".join(dict.fromkeys(_NAMES.get(lookup.cache, lookup.cache) for _, lookup in lookups))


def _finding(history: History, lookups: list[tuple[Compile, CacheLookup]], what: str, fix: str, cause: str) -> Finding:
    compiles = [compile for compile, _ in lookups]
    slowest = max(compiles, key=lambda compile: scene.seconds([compile]) or 0)
    names = list(dict.fromkeys(filter(None, (scene.name_of(history, each) for each in (slowest, *compiles)))))
    owners = f" of {', '.join(names[:3])}{' and others' * (len(names) > 3)}" if names else ""
    return found(
        "cache_miss",
        scene.quoted(history, scene.home(history, slowest)),
        scene.name_of(history, slowest),
        f"{count(len(compiles), 'graph')}{owners} {what}",
        fix,
        cause=cause,
        compiles=compiles,
        count=len(compiles),
        seconds=sum(map(scene.backend_seconds, compiles)) or None,
    )
