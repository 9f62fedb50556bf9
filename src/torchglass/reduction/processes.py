"""Runs a job in a process of its own, which may crash or hang."""

from __future__ import annotations

import contextlib
import inspect
import multiprocessing.util
import os
import signal
import sys
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import torch

from torchglass.reduction import verdicts
from torchglass.reduction.verdicts import Verdict

_FIRST_LIMIT = 600
"""In seconds. Later jobs get a minute more than three times the slowest so far."""
_PRELOADED = ["torchglass.reduction.judging", "torchglass.reduction.survey", "torch._inductor.compile_fx"]


class OutOfTime(Exception):
    pass


class Ending(NamedTuple):
    last: Any
    """What the job returned, or the last thing that it yielded."""
    failure: Verdict | None = None
    """Set if the job did not come to its end. It is valid if the compiler could be the cause."""


class Processes:
    def __init__(self, deadline: float) -> None:
        self.deadline = deadline
        self._slowest = 0.0
        self._context: Any = multiprocessing.get_context("spawn")
        if sys.platform != "win32":
            # Importing Inductor asks whether there is a GPU. Asking CUDA itself would make it unusable in a fork.
            os.environ.setdefault("PYTORCH_NVML_BASED_CUDA_CHECK", "1")
            self._context = multiprocessing.get_context("forkserver")
            self._context.set_forkserver_preload(_PRELOADED)
        self._is_checked = sys.platform == "win32"

    @property
    def limit(self) -> float:
        return 60 + 3 * self._slowest if self._slowest else _FIRST_LIMIT

    def run(self, job: Callable[..., Any], *arguments: Any, is_timed: bool = False) -> Ending:
        """`is_timed` says that the job compiles, so that its time shows how long another may take."""
        if not self._is_checked:
            self._is_checked = True
            if self.run(_is_in_bad_fork).last is not False:
                self._context = multiprocessing.get_context("spawn")
        receiver, sender = self._context.Pipe(duplex=False)
        process = self._context.Process(target=_main, args=(job, arguments, sender))
        began, limit, ending = time.monotonic(), self.limit, Ending(None)
        process.start()
        sender.close()
        try:
            while receiver.poll(max(0, min(began + limit, self.deadline) - time.monotonic())):
                if (message := receiver.recv()) is None:
                    break
                ending = message
            else:
                if time.monotonic() >= self.deadline:
                    raise OutOfTime
                return ending._replace(failure=Verdict(True, verdicts.HANG, f"It did not end within {limit:.0f} s."))
        except EOFError:
            process.join(limit)
            ending = ending._replace(failure=_of_exit(process.exitcode))
        finally:
            if sys.platform != "win32":
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
            process.kill()
            process.join()
            receiver.close()
        self._slowest = max(self._slowest, time.monotonic() - began if is_timed else 0)
        return ending


def crash_kind(status: int) -> str:
    return f"{verdicts.CRASH} {f'signal {-status}' if status < 0 else f'status {status}'}"


def _of_exit(status: int | None) -> Verdict:
    if status is None or status == -9:  # That is how the kernel ends a process when memory is short.
        return Verdict(False, output=verdicts.OUT_OF_MEMORY)
    return Verdict(True, kind := crash_kind(status), f"The interpreter ended in {kind}.")


def _is_in_bad_fork() -> bool:
    return any(getattr(getattr(torch, name, None), "_is_in_bad_fork", bool)() for name in ("cuda", "xpu", "mps"))


def _main(job: Callable[..., Any], arguments: tuple[Any, ...], sender: Connection) -> None:
    if sys.platform != "win32":
        os.setsid()
    for descriptor in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    if config := sys.modules.get("torch._inductor.config"):
        config.compile_threads = 1  # type: ignore[attr-defined]
    try:
        result = job(*arguments)
        for each in result if inspect.isgenerator(result) else [result]:
            sender.send(Ending(each))
    except Exception as error:
        sender.send(Ending(None, verdicts.of_error(error, is_compiled=False)))
    multiprocessing.util._run_finalizers()  # type: ignore[attr-defined]  # This frees its semaphores.
    sender.send(None)
