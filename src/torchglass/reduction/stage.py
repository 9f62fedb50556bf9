"""Names the first stage of the compiler that fails on a script."""

from __future__ import annotations

import functools

from torchglass.diagnosis.stage_names import stage_name
from torchglass.reduction.trials import CannotTry, Trials
from torchglass.reduction.verdicts import Verdict
from torchglass.reproduction import stages
from torchglass.reproduction.script import Script

_LAST_STAGES = {
    "eager": "dynamo",
    "aot_eager": "aot",
    "aot_eager_decomp_partition": "partition",
    "inductor": "inductor",
}


def of_backend(script: Script) -> str:
    """Name the stage that the script's backend adds. The script has the earliest backend that fails."""
    return stage_name(_LAST_STAGES.get(script.backend_name or "", "backend"), script.backend_name)


def search(trials: Trials, script: Script, verdict: Verdict) -> str:
    try:
        attempt = functools.partial(trials.by_plan, script, verdict)
        found = stages.first_failing(attempt) if script.backend_name == "inductor" else None
    except CannotTry:
        found = None
    if found is None:
        return of_backend(script)
    if found.by:
        return stage_name(found.stage, group=found.by.group, pass_name=found.by.function or found.by.name)
    return stage_name(found.stage) + (
        f", starting at the lowering of `{found.lowering.operator}`" if found.lowering else ""
    )
