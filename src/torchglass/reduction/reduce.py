"""Runs the program to save its graphs, and then the reducer. Both are contained, since both run the user's code."""

from __future__ import annotations

import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from torchglass.containment.sandbox import Sandbox
from torchglass.diagnosis.layout import where
from torchglass.messages import say
from torchglass.recording import launch
from torchglass.trials import runs
from torchglass.trials.variation import Variation

GRAPHS, SCRIPT, DATA, SUMMARY = "graphs", "reduced.py", "reduced.pt", "summary.txt"
"""The files in the scratch folder. The reducer writes the summary last, also where it has no script."""
_SECONDS_TO_STOP = 600
"""The reducer still runs its script twice. A second Ctrl-C does not wait for that."""


class Reduced(NamedTuple):
    text: str
    data: Path | None
    summary: str


def reduce(sandbox: Sandbox, command: Sequence[str], seconds: float, calls: int | None) -> Reduced | None:
    deadline, folder = time.monotonic() + seconds, sandbox.scratch
    (graphs := folder / GRAPHS).mkdir()
    variation = Variation(is_seeded=True, calls=calls, module="torchglass.reduction.capture", folder=str(graphs))
    outcome = runs.run(sandbox, command, variation, seconds / 2)
    if outcome.failure:
        say(f"the program {outcome.failure}")
    has_graphs = any(file.suffix in (".call", ".txt") for file in graphs.iterdir())
    summary = _run_reducer(sandbox, deadline - time.monotonic()) if has_graphs else None
    if summary and (folder / SCRIPT).exists():
        data = folder / DATA if (folder / DATA).exists() else None
        return Reduced((folder / SCRIPT).read_text(encoding="utf-8"), data, summary)
    error = next((each for each in outcome.diagnosis.findings if each.kind == "compile_error"), None)
    if error and not any(graphs.glob("*.suspect")) and error.rule != "backend-error":
        say(f"the failure is not a backend's, so there is no graph to reduce: {where(error)}: {error.summary}")
    elif error and summary is not None:
        say(f"the backend's failure does not repeat with its graph alone: {error.summary}")
    elif summary or not has_graphs:
        say(summary or "the program compiled no graph.")
    return None


def _run_reducer(sandbox: Sandbox, seconds: float) -> str | None:
    """Return its summary. On a signal it is asked to stop, so that it can write the smallest script so far."""
    quiet = "ignore:resource_tracker:UserWarning"  # It would report each trial that crashed or was ended.
    command = [sys.executable, "-W", quiet, "-m", "torchglass.reduction.reducer", str(sandbox.scratch), str(seconds)]
    summary = sandbox.scratch / SUMMARY
    with sandbox.started(command, launch.with_boot(), stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL) as reducer:
        try:
            reducer.wait()
        except KeyboardInterrupt:
            reducer.interrupt()
            reducer.wait(_SECONDS_TO_STOP)
            if not summary.exists():
                raise
    return summary.read_text(encoding="utf-8") if summary.exists() else None
