"""Says what became of a compile: why it ran, why it stopped, and why a stage is absent."""

from __future__ import annotations

from collections.abc import Sequence

from torchglass.dump import stages
from torchglass.dump.events import Lacking, Precompiled
from torchglass.dump.history import Compile
from torchglass.dump.text import one_line
from torchglass.formats.breaks import headline
from torchglass.formats.guard_trees import split_comment
from torchglass.formats.sources import without_addresses

SOURCE_UNVERIFIED = "the source is unverified"
"""Why a file that is made from the source is left out. It hides no finding."""
NOT_COMPILED = "Not compiled as a frame. Usually that means that it was never reached, or touches no tensor."

_AOT = (stages.JOINT, stages.FORWARD, stages.BACKWARD)
_PRE_GRAD = (stages.BEFORE_PRE_GRAD, stages.AFTER_PRE_GRAD)
_JOINT_PASSES = (stages.BEFORE_JOINT, stages.AFTER_JOINT)  # PyTorch shows these only where there is no backward.
_EXPECTED = {"inductor": (*_PRE_GRAD, *_AOT, *_JOINT_PASSES, *stages.PER_DIRECTION), "aot_eager": _AOT}
_GIVING_UP = ("Unsupported", "UserError", "RecompileLimitExceeded")


def of_precompiled(event: Precompiled) -> str:
    function = f"{event.function.function} ({event.function})"
    if event.way == "aot_compile":
        return f"{function} was compiled ahead of time by aot_compile, which gives graphs and no transformed code."
    return (
        f"The compiled code of {function} was loaded by {event.way}. Its graph breaks, guards and transformed code "
        "are in a recording of the run that compiled it."
    )


def recompile_reasons(compile: Compile, most: int) -> list[str]:
    """List the guard that failed in each of the latest variants, behind that variant's label."""
    return [
        one_line(without_addresses(split_comment(reason.partition("\n")[0])[0])) for reason in compile.reasons[:most]
    ]


def why_no_code(compile: Compile) -> str | None:
    """Say why a compile left no transformed code."""
    finished = compile.finished
    if compile.transformed:
        return None
    if compile.started and compile.is_export:
        return "torch.export traced this frame. It keeps the graph and makes no transformed code"
    if finished is None:
        return "This compile had not finished when the record ended"
    if finished.error in _GIVING_UP:
        return f"Dynamo gave up on this frame: {one_line(headline(finished.reason or ''))}"
    if finished.error:
        return f"The compile failed with {finished.error}: {one_line(finished.reason or '')}"
    if compile.guarded:
        return "Dynamo compiled this frame, but its transformed code was not recorded"
    return "Dynamo found nothing to compile in this frame, so it runs as it is"


def was_replayed(compile: Compile) -> bool:
    return any(lookup.state == "hit" for lookup in compile.lookups)


def awaits_backward(compile: Compile) -> bool:
    """Whether Inductor has built a forward, and not yet its backward."""
    directions = [artifact.direction for artifact in compile.artifacts]
    return directions.count("backward") < directions.count("forward")


def absent_stages(compile: Compile, lacking: Sequence[Lacking] = ()) -> dict[str, list[str]]:
    """List for each reason the stages that the backend would have gone through otherwise."""
    present = [artifact.stage for artifact in compile.artifacts]
    if not compile.started or stages.CAPTURED.name not in present:
        return {}
    absent: dict[str, list[str]] = {}
    inference = [stage for stage in _AOT if stage.name in present] == [stages.FORWARD]
    accounted_for = {*present, *(stage for lack in lacking for stage in lack.stages)}
    for stage in _EXPECTED.get(compile.started.backend, ()):
        if stage.name not in accounted_for and (inference or stage not in _JOINT_PASSES):
            needless = inference and stage in _AOT
            reason = "No output of this graph needs a gradient" if needless else _why_absent(stage, compile)
            absent.setdefault(reason, []).append(stage.name)
    if awaits_backward(compile):
        failure = compile.backward_finished and compile.backward_finished.error
        reason = f"Its compile failed with {failure}" if failure else "Inductor builds it at the first backward()"
        absent[reason] = ["the backward's kernel"]
    return absent


def _why_absent(stage: stages.Stage, compile: Compile) -> str:
    hits = {lookup.cache for lookup in compile.lookups if lookup.state == "hit"}
    if "aotautograd" in hits:
        return "PyTorch skipped them on a hit in the AOTAutograd cache"
    if "fx_graph" in hits and stage in stages.PER_DIRECTION:
        return "PyTorch skipped them on a hit in Inductor's FX graph cache"
    if compile.finished is None or compile.finished.error:
        return "The compile did not get that far"
    return "PyTorch did not report them, as when a graph has nothing to compute"
