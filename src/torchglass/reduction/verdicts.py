"""Says how a trial of a script ended, in a way that tells one failure from another."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

import torch

from torchglass.formats.files import without_paths
from torchglass.reduction.writing import Check

WRONG, WRONG_FORM = "a wrong result", "a result of the wrong shape or type"
MISSING, SURPLUS = "a result that is None", "a gradient that eager does not have"
HANG, CRASH = "a hang", "a crash with"
OUT_OF_MEMORY = "it ran out of memory"
_FOLDER = re.compile(r"(?<![\w/])(?:/[\w.-]+)+/")
_NO_MEMORY = re.compile(r"can't allocate memory|out of memory|_ALLOC_FAILED|bad_alloc")


class Verdict(NamedTuple):
    is_valid: bool
    """Whether the trial says anything about the compiler. For that, the script must run without it."""
    kind: str | None = None
    """What tells this failure from another. None if the compiled run agrees."""
    output: str = ""
    """What the failure printed, or else why the trial settles nothing."""
    check: Check | None = None
    """For a wrong result."""
    error: float | None = None
    """How wrong it is, relative to eager's."""
    exception: str = ""
    """The type of the one that the script ends with."""

    @property
    def passes(self) -> bool:
        return self.is_valid and self.kind is None

    def is_like(self, first: Verdict) -> bool:
        """Say whether it is the same failure. An error that has all but gone is more likely another cause."""
        has_faded = self.error is not None and first.error is not None and self.error < min(first.error, 1) / 100
        return self.is_valid and self.kind == first.kind and not has_faded


def of_mismatch(kind: str, name: str, how: str, assertion: str, error: float | None = None) -> Verdict:
    return Verdict(True, kind, f"{name}: {how}.", Check(name, assertion), error, "AssertionError")


def of_error(error: BaseException, is_compiled: bool) -> Verdict:
    if any(
        isinstance(each, MemoryError | torch.OutOfMemoryError) or _NO_MEMORY.search(str(each)) for each in _chain(error)
    ):
        return Verdict(False, output=OUT_OF_MEMORY)
    lines = _FOLDER.sub("", f"{type(error).__name__}: {error}").splitlines()
    lines = [lines[0], *complaints[:3]] if (complaints := _complaints(lines)) else lines[:12]
    output = "\n".join(
        line[:160] for line in lines if line.strip() and not line.startswith(("Set TORCH", "Use tlparse"))
    )
    if not is_compiled:
        return Verdict(False, output=f"it does not run by itself without the compiler: {output}")
    return Verdict(True, _kind(error), output, exception=type(error).__name__)


def _complaints(lines: list[str]) -> list[str]:
    """Return the errors of a C++ compiler. They follow its long command, and are all that tells two failures apart."""
    return [line[line.index(" error: ") + 1 :] for line in lines[1:] if " error: " in line]


def _chain(error: BaseException) -> Iterator[BaseException]:
    yield error
    if inner := getattr(error, "inner_exception", None):
        yield from _chain(inner)


def _kind(error: BaseException) -> str:
    """Describe the innermost exception without the names and numbers that shrinking changes."""
    *_, error = _chain(error)
    lines = str(error).strip().splitlines() or [""]
    first = without_paths((_complaints(lines) or lines)[0])
    words = re.findall(r"(?<![\w.])[A-Za-z]+(?![\w(])", first)
    return f"{type(error).__name__}: {' '.join(words[:8])}"
