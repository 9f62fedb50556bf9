"""Names the first stage of the compiler that fails on a script."""

from __future__ import annotations

import functools

from torchglass.numerics import stages
from torchglass.reduction.script import Script
from torchglass.reduction.trials import CannotTry, Trials
from torchglass.reduction.verdicts import Verdict

_OF_BACKENDS = {
    None: "the program's own backend",
    "eager": "Dynamo",
    "aot_eager": "AOTAutograd",
    "aot_eager_decomp_partition": "the decompositions or the partitioner",
    "inductor": "Inductor",
}


def of_backend(script: Script) -> str:
    """The script has the earliest backend that fails."""
    return _OF_BACKENDS.get(script.backend_name, f"the backend {script.backend_name}")


def search(trials: Trials, script: Script, verdict: Verdict) -> str:
    try:
        attempt = functools.partial(trials.by_plan, script, verdict)
        found = stages.first_failing(attempt) if script.backend_name == "inductor" else None
    except CannotTry:
        found = None
    if found and found.by:
        name = found.by.function or found.by.name
        return f"Inductor's {found.by.group} " + (f"pass `{name}`" if name else "passes")
    if found and found.stage == "kernel":
        return "Inductor's generated code" + (f", from the lowering of `{found.lowering}` on" if found.lowering else "")
    if found:
        return "Inductor's decompositions" if found.stage == "decomposition" else "AOTAutograd, as Inductor calls it"
    return of_backend(script)
