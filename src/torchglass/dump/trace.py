"""Translates PyTorch's structured trace into events.

The records are the same whether they come live from the trace logger or from a TORCH_TRACE file.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from torchglass.dump.codec import LONGEST_TIME, from_json
from torchglass.dump.events import (
    CacheKey,
    CacheLookup,
    Collectives,
    CompileFinished,
    Configured,
    Event,
    FirstRuns,
    GraphBreak,
    Phase,
    Place,
    Provenance,
    Recompiled,
    Shape,
    Stack,
    Traceback,
)
from torchglass.formats.breaks import headline, parse_break_record
from torchglass.formats.cache_keys import parse_key_parts
from torchglass.formats.stacks import absolute

GUARDS = "dynamo_cpp_guards_str"
KERNEL_STACKS = "inductor_provenance_tracking_kernel_stack_traces"

AOT_SOURCES = {
    "inductor_aot_wrapper_code": "AOTInductor's wrapper",
    "inductor_aot_kernel_code": "AOTInductor's kernels",
}
"""The C++ that is built ahead of time."""

MOST_REASONS = 16
"""Of the variants that a call could not use. To keep all would take quadratic space under a raised limit."""

ASSUMED = "propagate_real_tensors_provenance"
"""`draft_export` could not decide a condition, and took its value in the example."""
SHAPES = ("create_symbol", "create_unbacked_symbol", "guard_added_fast", "symbolic_shape_specialization", ASSUMED)
_LONGEST_TRACEBACK = 20_000
_METRICS = ("compilation_metrics", "bwd_compilation_metrics")
FIRST_RUNS = tuple(f"{name}_runtime" for name in _METRICS)
_SCHEDULE = "inductor_collective_schedule"
_PROVENANCE = "inductor_provenance_tracking_node_mappings"
_TRANSLATED = {
    "chromium_event",
    "dynamo_graph_break_reason",
    "recompile_reasons",
    _SCHEDULE,
    *SHAPES,
    *_METRICS,
    *FIRST_RUNS,
}
_CACHE = re.compile(r"(aotautograd|fx_graph)(?:_bundled)?_cache_(hit|miss|bypass)")
_CLASS = re.compile(r"<class '(?:.*\.)?(\w+)'>")
# Recorded elsewhere, or of no use outside the process.
_UNWANTED_METRICS = ("stack_trace", "exception_stack_trace", "graph_node_shapes", "recompile_reason", "fail_reason")


def is_translated(name: str) -> bool:
    return name in _TRANSLATED or name == _PROVENANCE or _CACHE.fullmatch(name) is not None


class Translator:
    """Handles the records that need no file of their own. `file_of` resolves the numbers that stacks use for files."""

    def __init__(self, file_of: Callable[[int], str]) -> None:
        self._file_of = file_of
        self._open_spans: defaultdict[tuple[int | None, str], list[float]] = defaultdict(list)
        self._settings: dict[str, dict[str, Any]] = {}
        self._keys: dict[str, dict[str, str]] = {}

    def events(self, compile: int | None, name: str, body: Any, payload: str) -> Iterator[Event]:
        if name == "chromium_event":
            yield from self._phases(compile, from_json(payload))
        elif name == "dynamo_graph_break_reason":
            reason, place, stack = parse_break_record(payload)
            yield GraphBreak(compile, headline(reason), reason, place, stack)
        elif name == "recompile_reasons":
            yield Recompiled(compile, _recompile_reasons(payload)[:MOST_REASONS])
        elif name == _SCHEDULE:
            if operations := from_json(payload or "[]"):
                yield Collectives(compile, tuple(map(str, operations)))
        elif name in SHAPES:
            details = {key: value for key, value in body.items() if not key.endswith("stack")}
            yield Shape(compile, name, details, self.stack(body.get("user_stack") or ()))
        elif name in _METRICS:
            yield from self._configuration(compile, body)
            yield _finish(compile, body, backward=name.startswith("bwd"))
            if body.get("fail_type") and isinstance(printed := body.get("exception_stack_trace"), list) and printed:
                yield traceback_event(compile, str(printed[-1]))
        elif name in FIRST_RUNS:
            micros = (body.get(f"runtime_{work}_time_us") or 0 for work in ("triton_autotune", "cudagraphify"))
            yield FirstRuns(compile, *(min(max(0, float(each) / 1e6), LONGEST_TIME) for each in micros))
        elif name == _PROVENANCE:
            tracked = from_json(payload or "{}")
            yield Provenance(compile, _names(tracked.get("cppCodeToPost")), _names(tracked.get("postToPre")))
        elif match := _CACHE.fullmatch(name):
            facts = from_json(payload or "{}")
            reason = facts.get("cache_bypass_reason") or facts.get("cache_status_detailed")
            yield CacheLookup(compile, match[1], match[2], _text(facts.get("key")), _text(reason))
            yield from self._key(compile, match[1], parse_key_parts(facts.get("components") or ()))

    def stack(self, frames: Any) -> Stack:
        return tuple(
            Place(
                absolute(self._file_of(at["filename"])), int(at["line"] or 0), str(at["name"]), str(at.get("loc") or "")
            )
            for at in frames
        )

    def _phases(self, compile: int | None, span: dict[str, Any]) -> Iterator[Phase]:
        name, time = str(span["name"]), span["ts"] / 1e6
        if span["ph"] == "B":
            self._open_spans[compile, name].append(time)
        elif span["ph"] == "E":
            if starts := self._open_spans.pop((compile, name), None):
                yield Phase(compile, name, round(starts[-1], 6), round(time - starts[-1], 6))
                if starts[:-1]:
                    self._open_spans[compile, name] = starts[:-1]
        elif "cache" not in name:  # A lookup has its own event, without the kilobytes of key material.
            yield Phase(compile, name, round(time, 6), 0, dict(span.get("args") or {}))

    def _key(self, compile: int | None, cache: str, parts: dict[str, str]) -> Iterator[CacheKey]:
        if parts:
            before, self._keys[cache] = self._keys.get(cache, {}), parts
            changed = {name: parts.get(name) for name in {**before, **parts} if before.get(name) != parts.get(name)}
            yield CacheKey(compile, cache, changed)

    def _configuration(self, compile: int | None, metrics: dict[str, Any]) -> Iterator[Configured]:
        for key, text in metrics.items():
            if key.endswith("_config") and isinstance(text, str) and text.startswith("{"):
                settings, before = from_json(text), self._settings.get(key, {})
                self._settings[key] = settings
                if changed := {name: value for name, value in settings.items() if before.get(name, ...) != value}:
                    yield Configured(compile, key.removesuffix("_config"), changed)


def traceback_event(compile: int | None, text: str) -> Traceback:
    """Make the event. Of a long traceback it keeps the end, which names the cause."""
    return Traceback(compile, text if len(text) <= _LONGEST_TRACEBACK else "...\n" + text[-_LONGEST_TRACEBACK:])


def _text(value: object) -> str | None:
    """A damaged log may have anything in any field."""
    return None if value is None else str(value)


def _names(mapping: dict[str, list[str]] | None) -> dict[str, tuple[str, ...]]:
    return {key: tuple(names) for key, names in (mapping or {}).items()}


def _recompile_reasons(payload: str) -> tuple[str, ...]:
    # The record claims to be JSON, but a single reason is plain text.
    return tuple(map(str, from_json(payload))) if payload.startswith("[") else (payload,)


def seconds_in(metrics: Mapping[str, Any], old_name: str, new_name: str) -> float | None:
    """Releases differ in which of two names and units they give a time."""
    seconds, micros = metrics.get(f"{old_name}_compile_time_s"), metrics.get(f"{new_name}_cumulative_compile_time_us")
    if not isinstance(seconds, int | float):
        seconds = micros / 1e6 if isinstance(micros, int | float) else None
    return seconds if seconds is not None and abs(seconds) < LONGEST_TIME else None


def _finish(compile: int | None, metrics: dict[str, Any], backward: bool) -> CompileFinished:
    file, line = metrics.get("fail_user_frame_filename"), metrics.get("fail_user_frame_lineno")
    error = metrics.get("fail_type")
    start, end = metrics.get("start_time_us"), metrics.get("end_time_us")
    return CompileFinished(
        compile,
        backward,
        seconds=(end - start) / 1e6 if start and end else seconds_in(metrics, "entire_frame", "dynamo"),
        error=_CLASS.sub(r"\1", error) if error else None,
        reason=_text(metrics.get("fail_reason")),
        place=Place(absolute(file), int(line)) if file and line else None,
        metrics={
            key: value
            for key, value in metrics.items()
            if value not in (None, "", []) and key not in _UNWANTED_METRICS and not key.endswith("_config")
        },
    )
