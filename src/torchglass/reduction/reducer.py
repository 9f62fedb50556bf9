"""Finds the saved graph that fails and shrinks it, in a contained process of its own."""

from __future__ import annotations

import contextlib
import platform
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import torch

from torchglass import saving
from torchglass.dump.text import comment, count
from torchglass.messages import say
from torchglass.reduction import inputs
from torchglass.reduction.reduce import DATA, GRAPHS, SCRIPT, SUMMARY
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


def main(scratch: str, seconds: str) -> None:
    folder = Path(scratch)
    with contextlib.suppress(KeyboardInterrupt):
        if summary := _reduce(folder, Trials(folder, time.monotonic() + float(seconds))):
            saving.replace(folder / SUMMARY, summary.encode())


def _reduce(folder: Path, trials: Trials) -> str | None:
    """Write the script if a graph fails, and return what to say of it."""
    try:
        shrinker = next(_failing(folder / GRAPHS, trials), None)
    except OutOfTime:
        say("the time ran out before a graph failed. Give more with --minutes.")
        return None
    if shrinker is None:
        for file in sorted((folder / GRAPHS).glob("*.txt")):
            say(file.read_text(encoding="utf-8"))
        agreed = f"{count(trials.passed, 'trial')} of its graphs agreed with eager, on the inputs of a few calls"
        return f"nothing fails: {agreed}." if trials.passed else "no graph could be tried."
    say(f"a graph of {count(shrinker.first_count, 'operation')} fails with {shrinker.verdict.kind}")
    way = None
    try:
        shrinker.shrink()
        way = shrinker.workaround()
        say(f"a workaround that works on the script: {way}" if way else "no workaround worked on the script.")
    except (OutOfTime, KeyboardInterrupt):
        say("stopped early. The script is the smallest so far.")
    return _write(shrinker, way, folder)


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


def _write(shrinker: Shrinker, way: str | None, folder: Path) -> str:
    script: Script = shrinker.script
    stage = _STAGES.get(script.backend, "the program's own backend")
    notes = [
        f"torch {torch.__version__}, Python {platform.python_version()}, {platform.system()} {platform.machine()}",
        f"It passes with TORCHDYNAMO_DISABLE=1. The first stage that was seen to fail is {stage}.",
        *([f"A workaround: {way}"] if way else []),
        "",
        *shrinker.verdict.output.splitlines(),
    ]
    ending = "\n".join(line.rstrip() for note in notes for line in comment(note) or ["#"])
    saving.replace(folder / SCRIPT, f"{script.text()}\n{ending}\n".encode())
    if script.saved:
        saving.replace(folder / DATA, lambda stream: torch.save(script.saved, stream))
    return f"{count(len(script.statements), 'operation')} of {shrinker.first_count}. The fault is in {stage}."


if __name__ == "__main__":
    main(*sys.argv[1:])
