"""`torchglass.profile`: the verdict on a callable that is alive in this process."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from torchglass import dynamo, profiling
from torchglass.diagnosis import layout, run_time_text
from torchglass.diagnosis.findings import Finding
from torchglass.diagnosis.run import Diagnosis, diagnose
from torchglass.dump.discovery import processes_in
from torchglass.dump.own_copy import OwnCopy
from torchglass.dynamo.releases import is_before, torch_version


@dataclass(frozen=True)
class Verdict:
    """What `torchglass.profile` found. Its text is what that printed. What is unknown is None."""

    seconds: float | None
    eager_seconds: float | None
    speedup: float | None
    speedup_low: float | None
    speedup_high: float | None
    compared: int
    """How many calls were checked against eager."""
    findings: list[Finding]
    """A result that differs is among them, with the kind "mismatch"."""
    _text: str = field(repr=False)

    def __str__(self) -> str:
        return self._text

    def _ipython_display_(self) -> None:
        """A notebook has its text on the screen already."""


def profile(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Verdict:
    """Print whether compiling makes one call faster, whether its results stay the same, and where its time goes.

    `function` is a function or a module. If it is not compiled and calls nothing that is, it is compiled here with the
    defaults of `torch.compile`. The call is made many times, with its backward if its results have gradients.
    Afterwards the weights, buffers, gradients, optimizer state and random generators are as they were.
    """
    if not callable(function):
        raise TypeError(f"profile takes a function or a module and then its arguments, not a {type(function).__name__}")
    dynamo.load()
    if is_before(torch_version(), profiling.SINCE):
        raise RuntimeError(f"profile needs torch {profiling.SINCE} or later, and this is torch {torch_version()}")
    # Not at the top: importing this name may precede settings that PyTorch reads on import.
    from torchglass.trials import in_process

    with tempfile.TemporaryDirectory(prefix="torchglass-") as folder:
        in_process.try_callable(function, args, kwargs, dump := Path(folder, "dump"))
        diagnosis = diagnose(processes_in(dump))
    print(text := _text_of(diagnosis))
    figures = diagnosis.run_time.functions[0].as_json()
    names = ("seconds", "eager_seconds", "speedup", "speedup_low", "speedup_high", "compared")
    return Verdict(**{name: figures[name] for name in names}, findings=diagnosis.findings, _text=text)


@contextlib.contextmanager
def verdict_afterwards(run: OwnCopy) -> Iterator[None]:
    """Print the verdict on the compiled calls of a block that is being measured as `run`, once that has ended."""
    from torchglass.trials import in_process

    with in_process.trying_afterwards(run):
        yield
    diagnosis = diagnose(processes_in(run.folder))
    print(_text_of(diagnosis) if diagnosis.run_time.functions else "No compiled function was called.")


def _text_of(diagnosis: Diagnosis) -> str:
    lines = run_time_text.screen(diagnosis.run_time)
    return "\n".join(" " * indent + layout.plain(line) for indent, line in lines).strip()
