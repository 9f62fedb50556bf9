"""Says whether a graph's or a kernel's file runs and, if it does not, which file does."""

from __future__ import annotations

from collections.abc import Sequence

from torchglass.dump import outcome, stages
from torchglass.dump.events import Artifact
from torchglass.dump.history import Compile

IN_DEBUG = "in debug()"
UP_TO_THE_BACKEND = "up to the backend"
NO = "no"

WHERE = "inside `with torchglass.debug():` and under `torchglass debug`"
UNDECIDED = ("Whether this file runs was not known when it was written: its compile had not finished.", "See index.md.")
"""Every notice has two lines, so that the code below it stays on its lines whatever it says."""

_CALL_THEIR_GRAPHS = ("eager", "aot_eager", "aot_eager_decomp_partition", "aot_eager_default_partitioner")


def verdict(artifact: Artifact, compile: Compile) -> str:
    if artifact.file not in compile.runnable:
        return NO
    sure = artifact.stage == stages.KERNEL.name or compile.backend in _CALL_THEIR_GRAPHS
    return IN_DEBUG if sure else UP_TO_THE_BACKEND


def notice(artifact: Artifact, compile: Compile) -> tuple[str, str]:
    """Word the notice at the top of the file."""
    if artifact.is_exported:
        return "This file does not run: it is a copy of what torch.export returned.", "Editing it changes nothing."
    if compile.started is None:
        return (
            "This file does not run: it belongs to no recorded frame, so only PyTorch's own copy can.",
            "To step through a backward, record the first call of its function too.",
        )
    if not (compile.transformed or compile.finished):
        return UNDECIDED
    runs = verdict(artifact, compile)
    if runs == NO:
        return f"This file does not run: {_what_does(artifact, compile)}.", _how_to(artifact)
    otherwise = "Anywhere else PyTorch runs its own copy."
    if runs == UP_TO_THE_BACKEND:
        otherwise = f"That is, if the backend runs the graph that it keeps. {otherwise}"
    return f"This file runs {WHERE}, with breakpoints and edits.", otherwise


def outdated(successor: str) -> str:
    """About an edited file that a rerun has overtaken."""
    return f"The generated text has changed since you edited it, so it does not run. The new text is in {successor}."


def direction(artifact: Artifact, siblings: Sequence[Artifact]) -> str | None:
    """Whether a file has the "forward" or the "backward" alone. A post-grad graph goes with the next kernel."""
    if artifact.stage in (stages.FORWARD.name, stages.BACKWARD.name):
        return "forward" if artifact.stage == stages.FORWARD.name else "backward"
    if stages.BY_NAME.get(artifact.stage) not in stages.PER_DIRECTION:
        return None
    found = next((later.direction for later in siblings[siblings.index(artifact) :] if later.direction), None)
    return found if found in ("forward", "backward") else None


def _what_does(artifact: Artifact, compile: Compile) -> str:
    if compile.transformed is None:
        return "its compile left no code to call it"
    if artifact.graph not in compile.transformed.graphs:
        return f"Dynamo dropped this graph and started over. {compile.transformed.file} does"
    siblings = [sibling for sibling in compile.artifacts if sibling.graph == artifact.graph]
    way = direction(artifact, siblings)
    files = [
        sibling.file
        for sibling in siblings
        if sibling.file in compile.runnable and (way is None or direction(sibling, siblings) in (way, None))
    ]
    if way == "backward" and outcome.awaits_backward(compile):
        return "the backward's kernel does, which Inductor builds at the first backward()"
    if not files:
        return f"what the backend made of it does, called from {compile.transformed.file}"
    return f"{' and '.join(files)} {'do' if files[1:] else 'does'}"


def _how_to(artifact: Artifact) -> str:
    stage = stages.BY_NAME[artifact.stage]
    option = f'record with stage="{stage.option}" (--stage {stage.option})'
    if stage in (stages.CAPTURED, stages.FORWARD, stages.BACKWARD):
        return f"To make it run, {option}."
    return f"This stage cannot be made to run. For the nearest that can, {option}."
