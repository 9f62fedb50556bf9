"""Finds the saved graph that fails, shrinks it and writes its script, in a contained process of its own."""

from __future__ import annotations

import contextlib
import math
import platform
import sys
import time
from pathlib import Path

import torch

from torchglass import saving
from torchglass.dump.text import comment, count
from torchglass.messages import say
from torchglass.reduction import confirmation, stage, workarounds, writing
from torchglass.reduction.passes import PASSES
from torchglass.reduction.passes.names import shorten_names
from torchglass.reduction.processes import OutOfTime, Processes
from torchglass.reduction.reduce import DATA, GRAPHS, SCRIPT, SUMMARY
from torchglass.reduction.selection import Selection
from torchglass.reduction.shrinker import Shrinker
from torchglass.reduction.trials import CannotTry, Trials
from torchglass.reduction.verdicts import Verdict
from torchglass.reproduction.script import Script


def main(scratch: str, seconds: str) -> None:
    with contextlib.suppress(KeyboardInterrupt):
        if summary := reduce_graphs(Path(scratch), float(seconds)):
            saving.replace(Path(scratch, SUMMARY), summary.encode())


def reduce_graphs(folder: Path, seconds: float) -> str | None:
    """Write the script if a graph fails, and return what to say of it."""
    selection = Selection(folder / GRAPHS, Processes(time.monotonic() + seconds))
    try:
        shrinker = selection.first_failing()
    except OutOfTime:
        say("the time ran out before a graph failed. Give more with --minutes.")
        return None
    if shrinker:
        return _reduce(shrinker, folder)
    for note in selection.left_out:
        say(note)
    agreed = f"{count(selection.agreed, 'trial')} of its graphs agreed with eager, on the inputs of a few calls"
    return f"nothing fails: {agreed}." if selection.agreed else "no graph could be tried."


def _reduce(shrinker: Shrinker, folder: Path) -> str | None:
    trials, first = shrinker.trials, shrinker.script
    say(f"a graph of {count(len(first.operations), 'operation')} fails with {shrinker.verdict.kind}")
    where, advice, notes = None, list[str](), list[str]()
    try:
        shrinker.shrink(PASSES)
        shorten_names(shrinker)
        if workaround := workarounds.first_that_works(trials, shrinker.best()[0].but(backend=first.backend)):
            advice, notes = workaround.lines("a workaround that works on the script"), workaround.lines("A workaround")
        else:
            advice = ["no workaround worked on the script."]
        where = stage.search(trials, *shrinker.best())
    except (OutOfTime, KeyboardInterrupt):
        say("stopped early. The script is the smallest so far, and is run once more before it is written.")
    trials.processes.deadline = math.inf
    script, verdict = shrinker.best()
    where = where or stage.of_backend(script)
    objection = _write(trials, script, verdict, where, notes, folder)
    if objection and script is not first:
        say(f"the smallest script does not hold in a new process, since {objection}. Trying the whole graph.")
        (script, verdict), where, advice = shrinker.first, stage.of_backend(first), []
        objection = _write(trials, script, verdict, where, [], folder)
    if objection:
        say(f"no script is written: in a new process, {objection}.")
        return None
    if advice:
        say("\n".join(advice))
    return f"{count(len(script.operations), 'operation')} of {len(first.operations)}. The fault is in {where}."


def _write(trials: Trials, script: Script, verdict: Verdict, where: str, notes: list[str], folder: Path) -> str | None:
    """Write the script and its data, and run it. Return what is wrong with it, if anything is."""
    paragraphs = [
        f"torch {torch.__version__}, Python {platform.python_version()}, {platform.system()} {platform.machine()}",
        f"It passes with TORCHDYNAMO_DISABLE=1. The first stage that was seen to fail is {where}.",
        *notes[:1],
    ]
    ending = [*(line for each in paragraphs for line in comment(each)), *(f"# {line}" for line in notes[1:]), "#"]
    ending += [line for each in verdict.output.splitlines() for line in comment(each)]
    saving.replace(folder / SCRIPT, "\n".join([writing.for_the_user(script, verdict.check), *ending, ""]).encode())
    (folder / DATA).unlink(missing_ok=True)
    try:
        if script.stored:
            trials.save_data(script, folder / DATA)
    except CannotTry as reason:
        return f"its data cannot be saved: {reason}"
    return confirmation.objection(folder / SCRIPT, verdict, trials.workspace.path, trials.processes.limit)


if __name__ == "__main__":
    main(*sys.argv[1:])
