"""Runs the program, finds the graph that fails, shrinks it, and writes the script."""

from __future__ import annotations

import os
import platform
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch

from torchglass.diagnosis.layout import where
from torchglass.dump.text import comment, count
from torchglass.experiments import runs
from torchglass.experiments.variation import Variation
from torchglass.messages import say
from torchglass.reduction import inputs
from torchglass.reduction.script import Script
from torchglass.reduction.shrinking import Shrinker
from torchglass.reduction.trials import OutOfTime, Trials

_SAME_RANDOM = "torch._inductor.config.fallback_random = True"
_NOT_ALONE = "does not run by itself without the compiler"
_STAGES = {
    '"eager"': "Dynamo",
    '"aot_eager"': "AOTAutograd",
    '"aot_eager_decomp_partition"': "the decompositions or the partitioner",
    '"inductor"': "Inductor",
}


def reduce(command: Sequence[str], scratch: Path, output: Path, seconds: float, calls: int | None) -> bool:
    """Say whether a script was written."""
    trials = Trials(scratch, time.monotonic() + seconds)
    (graphs := scratch / "graphs").mkdir()
    say("running the program once, with its output hidden, to save its graphs.")
    variation = Variation(calls=calls, module="torchglass.reduction.capture", folder=str(graphs))
    outcome = runs.run(command, scratch / "dump", variation, seconds / 2)
    if outcome.failure:
        say(f"the program {outcome.failure}")
    try:
        shrinker = next(_failing(graphs, trials), None)
    except OutOfTime:
        say("the time ran out before a graph failed. Give more with --minutes.")
        return False
    if shrinker is None:
        _explain_nothing(outcome, graphs, trials.passed)
        return False
    say(f"a graph of {count(shrinker.first_count, 'operation')} fails with {shrinker.verdict.kind}")
    way = None
    try:
        shrinker.shrink()
        way = shrinker.way_round()
        say(f"a way round that works on the script: {way}" if way else "no way round worked on the script.")
    except (OutOfTime, KeyboardInterrupt):
        say("stopped early. The script is the smallest so far.")
    _write(shrinker, way, output)
    return True


def _failing(graphs: Path, trials: Trials) -> Iterator[Shrinker]:
    """Try each graph by itself: first those whose compile did not return, and last the inputs of later calls."""
    first = sorted(graphs.glob("*.pt"), key=lambda file: (not file.with_suffix(".suspect").exists(), file))
    unusable: set[str] = {file.stem for file in graphs.glob("*.txt")}
    for file in (*first, *sorted(graphs.glob("*.call"))):
        if (graph := file.name.partition(".")[0]) in unusable:
            continue
        scripts, trials.path = torch.load(file, weights_only=False)  # Our own process wrote it.
        sys.path += [each for each in trials.path if each not in sys.path]
        for script in scripts:
            try:
                yield from _if_failing(script, trials)
            except _CannotTry as error:
                if script is scripts[-1]:  # The form with its subgraphs in line need not be valid.
                    say(f"a graph {error}"[:300])
                    unusable |= {graph} if file in first else set()


class _CannotTry(Exception):
    pass


def _if_failing(script: Script, trials: Trials) -> Iterator[Shrinker]:
    try:
        run = inputs.run_eagerly(script)
    except Exception as error:
        raise _CannotTry(f"{_NOT_ALONE}: {type(error).__name__}: {error}") from error
    script = script.but(settings=(*script.settings, _SAME_RANDOM)) if run.draws else script
    verdict = trials.run(script)
    if not verdict.is_valid:
        raise _CannotTry(f"{_NOT_ALONE}: {verdict.output}")
    if verdict.kind is None:
        return
    if trials.run(script).kind != verdict.kind:
        say(f"a graph failed with {verdict.kind}, but that does not repeat.")
    # Dynamo captured the program's own call of such an operator, so a failure to capture ours is not the program's.
    elif "higher_order" in script.text() and trials.run(script.but(backend='"eager"')).kind:
        raise _CannotTry("has an operator with a subgraph that a script cannot call.")
    else:
        yield Shrinker(trials, script, verdict, run)


def _explain_nothing(outcome: runs.Outcome, graphs: Path, passed: int) -> None:
    for file in sorted(graphs.glob("*.txt")):
        say(file.read_text(encoding="utf-8"))
    error = next((each for each in outcome.diagnosis.findings if each.kind == "compile_error"), None)
    if error and not any(graphs.glob("*.suspect")) and error.rule != "backend-error":
        say(f"the failure is not a backend's, so there is no graph to reduce: {where(error)}: {error.summary}")
    elif error:
        say(f"the backend's failure does not repeat with its graph alone: {error.summary}")
    elif not passed:
        say("no graph could be tried." if any(graphs.iterdir()) else "the program compiled no graph.")
    else:
        say(f"nothing fails: {count(passed, 'trial')} of its graphs agreed with eager, on the inputs of a few calls.")


def _write(shrinker: Shrinker, way: str | None, output: Path) -> None:
    script: Script = shrinker.script
    stage = _STAGES.get(script.backend, "the program's own backend")
    notes = [
        f"torch {torch.__version__}, Python {platform.python_version()}, {platform.system()} {platform.machine()}",
        f"It passes with TORCHDYNAMO_DISABLE=1. The first stage that was seen to fail is {stage}.",
        *([f"A way round: {way}"] if way else []),
        "",
        *shrinker.verdict.output.splitlines(),
    ]
    ending = "\n".join(line.rstrip() for note in notes for line in comment(note) or ["#"])
    output.write_text(f"{script.text()}\n{ending}\n", encoding="utf-8")
    if script.saved:
        data = Path(os.fspath(output).removesuffix(".py") + ".pt")
        torch.save(script.saved, data)
        say(f"the script needs {data}, which holds real values of the program's, perhaps weights.")
    say(
        f"wrote {output}: {count(len(script.statements), 'operation')} of {shrinker.first_count}. "
        f"The fault is in {stage}."
    )
