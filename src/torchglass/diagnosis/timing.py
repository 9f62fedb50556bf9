"""Divides compile time into phases."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator

from torchglass.dump import events
from torchglass.dump.history import Compile

DYNAMO, GUARDS, BACKEND, AUTOGRAD, INDUCTOR, KERNELS, AUTOTUNING, CUDAGRAPHS = PHASES = (
    "Dynamo",
    "guards",
    "backend",
    "AOTAutograd",
    "Inductor",
    "building kernels",
    "autotuning",
    "recording CUDA graphs",
)
# A span that is not named here belongs to the phase of the one around it.
_SPANS = {
    "build_guards": GUARDS,
    "backend_compile": BACKEND,
    "OutputGraph.call_user_compiler": BACKEND,
    "entire_backward_compile": BACKEND,
    "create_aot_dispatcher_function": AUTOGRAD,
    "min_cut_rematerialization_partition": AUTOGRAD,
    "inductor_compile": INDUCTOR,
    "compile_fx_inner": INDUCTOR,
    "compile_fx.<locals>.fw_compiler_base": INDUCTOR,
    "compile_fx.<locals>.bw_compiler": INDUCTOR,
    "_recursive_pre_grad_passes": INDUCTOR,
    "_recursive_joint_graph_passes": INDUCTOR,
    "PyCodeCache.load_by_key_path": KERNELS,
    "async_compile.wait": KERNELS,
    "compile_file": KERNELS,
}


def by_phase(compiles: Iterable[Compile]) -> dict[str, float]:
    """Return the seconds of each phase, in pipeline order. Time is counted once, for the innermost phase."""
    totals: defaultdict[str, float] = defaultdict(float)
    for compile in compiles:
        inner = list(_own_times(compile))
        if not inner:  # An older release has no timeline.
            inner = [(BACKEND, compile.backend_seconds)]
        for each in compile.first_runs:
            inner += [(AUTOTUNING, each.autotuning_seconds), (CUDAGRAPHS, each.cudagraph_seconds)]
        for phase, seconds in inner:
            totals[phase] += seconds
        totals[DYNAMO] += max(0, (compile.seconds or 0) - sum(seconds for _, seconds in inner))
    return {phase: totals[phase] for phase in PHASES if totals[phase] > 0}


def total_seconds(compiles: Iterable[Compile]) -> float | None:
    times = [compile.seconds for compile in compiles if compile.seconds is not None]
    return sum(times) if times else None


def phase_of(span: str) -> str | None:
    """Return None for a span that belongs to the phase of the one around it."""
    return _SPANS.get(span)


def _own_times(compile: Compile) -> Iterator[tuple[str, float]]:
    spans = [span for span in compile.of(events.Phase) if span.name in _SPANS and span.seconds > 0]
    around: list[tuple[str, float]] = []
    for span in sorted(spans, key=lambda span: (span.time, -span.seconds)):
        while around and around[-1][1] <= span.time:
            around.pop()
        end = min(span.time + span.seconds, around[-1][1]) if around else span.time + span.seconds
        if around:
            yield around[-1][0], span.time - end
        yield _SPANS[span.name], end - span.time
        around.append((_SPANS[span.name], end))
