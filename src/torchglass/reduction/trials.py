"""Runs a script in a process of its own, which may crash or hang, and says how it failed."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import re
import signal
import sys
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple, cast

import torch
from torch.utils._pytree import tree_leaves

from torchglass.formats.files import without_paths
from torchglass.reduction.script import SPLIT, Script
from torchglass.tensors import rounding
from torchglass.trials.outcomes import GRADIENT, Key, Leaf, Outcome, differences

_PRELOADED = ["torchglass.reduction.trials", "torch._dynamo", "torch._inductor.compile_fx"]
_PATIENCE = 600
_FOLDER = re.compile(r"(?<![\w/])(?:/[\w.-]+)+/")
WRONG = "a wrong result"


class OutOfTime(Exception):
    pass


class Verdict(NamedTuple):
    is_valid: bool
    """Whether the script runs without the compiler."""
    kind: str | None = None
    """What tells this failure from another. None if the compiled run agrees."""
    output: str = ""


class Trials:
    def __init__(self, folder: Path, deadline: float) -> None:
        self._file, self._deadline = folder / "trial.py", deadline
        self.count = self.passed = 0
        self.path: list[str] = []
        """The program's `sys.path`, where its own backend is."""
        self._slowest = 0.0
        self._context: Any = multiprocessing.get_context("spawn" if sys.platform == "win32" else "forkserver")
        self._context.set_forkserver_preload(_PRELOADED)

    def run(self, script: Script) -> Verdict:
        self.count += 1
        torch.save(script.saved, self._file.with_suffix(".pt"))
        self._file.write_text(script.text(), encoding="utf-8")
        receiver, sender = self._context.Pipe(duplex=False)
        process = self._context.Process(target=_run, args=(self._file, self.path, sender))
        began = time.monotonic()
        verdict = Verdict(False)
        process.start()
        sender.close()
        patience = 60 + 3 * self._slowest if self._slowest else _PATIENCE
        try:
            while receiver.poll(max(0, min(began + patience, self._deadline) - time.monotonic())):
                verdict, is_last = cast(tuple[Verdict, bool], receiver.recv())
                if is_last:
                    self._slowest = max(self._slowest, time.monotonic() - began)
                    self.passed += verdict[:2] == (True, None)
                    process.join(5)  # It frees its semaphores as it ends.
                    return verdict
            if time.monotonic() >= self._deadline:
                raise OutOfTime
            return verdict._replace(kind="a hang", output=f"It did not end within {patience:.0f} s.")
        except EOFError:
            process.join()
            self._slowest = max(self._slowest, time.monotonic() - began)
            ending = f"signal {-process.exitcode}" if process.exitcode < 0 else f"status {process.exitcode}"
            return verdict._replace(kind=f"a crash with {ending}", output=f"The interpreter ended with {ending}.")
        finally:
            if sys.platform != "win32":
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
            process.kill()
            process.join()
            receiver.close()


def _run(file: Path, path: list[str], sender: Connection) -> None:
    if sys.platform != "win32":
        os.setsid()
    for descriptor in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    sys.path += path
    torch._inductor.config.compile_threads = 1
    text = file.read_text(encoding="utf-8")
    eager, _, rest = text.rpartition(f"\n{SPLIT}")
    scope: dict[str, Any] = {"__name__": "__main__", "__file__": str(file)}
    try:
        exec(compile(eager, file, "exec"), scope)
    except Exception as error:
        sender.send((Verdict(False, output=_said(error)), True))
        return
    sender.send((Verdict(True), False))
    try:
        exec(compile("\n" * (eager.count("\n") + 1) + SPLIT + rest, file, "exec"), scope)
    except Exception as error:
        if "actual" not in scope:
            sender.send((Verdict(True, _kind(error), _said(error)), True))
        else:
            is_wrong = _is_beyond_rounding(scope["actual"], scope["expected"], lambda: scope["run"](scope["f"]))
            sender.send((Verdict(True, WRONG if is_wrong else None, _said(error)), True))
    else:
        sender.send((Verdict(True), True))


def _is_beyond_rounding(actual: object, expected: object, run_eagerly: Callable[[], object]) -> bool:
    """The script has one tolerance for all elements. This asks what rounding can really do to them."""

    def outcome(results: object) -> Outcome:
        # All count as gradients, for which zeros on one side and None on the other are the same.
        return Outcome(
            {Key(GRADIENT, str(n)): Leaf(each) for n, each in enumerate(tree_leaves(results)) if each is not None}
        )

    honest: list[Outcome] = []
    found = differences(ours := outcome(actual), theirs := outcome(expected), {})
    for seed in rounding.SEEDS:
        if found:
            with contextlib.suppress(RuntimeError, IndexError), rounding.Rerounding(seed):
                honest.append(outcome(run_eagerly()))
            found = differences(ours, theirs, {}, honest, found)
    return bool(found)


def _kind(error: BaseException) -> str:
    """Describe the innermost exception without the names and numbers that shrinking changes."""
    while inner := getattr(error, "inner_exception", None):
        error = inner
    first = without_paths(str(error).strip().partition("\n")[0])
    words = re.findall(r"(?<![\w.])[A-Za-z]+(?![\w(])", first)
    return f"{type(error).__name__}: {' '.join(words[:8])}"


def _said(error: BaseException) -> str:
    lines = _FOLDER.sub("", f"{type(error).__name__}: {error}").splitlines()
    return "\n".join(
        line[:160] for line in lines[:12] if line.strip() and not line.startswith(("Set TORCH", "Use tlparse"))
    )
