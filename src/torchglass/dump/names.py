"""File names: the same on every run, legal on Windows, distinct by more than case, and under 100 characters."""

from __future__ import annotations

import re
import sys
import unicodedata
from collections import Counter

from torchglass.dump.stages import KERNEL, Stage

INDEX = "index.md"
NO_GRAPH = "__compiled_fn_other"
"""Stands for the name of a graph that no recorded frame captured."""

_FUNCTION_BYTES = 60
_RESUME_LINE = re.compile(rb"(_at_\d{1,9})?$")


def can_run(name: str) -> bool:
    """Whether a file of this name is of a kind that may run."""
    return name.startswith(("__compiled_fn_", "__transformed_code_")) and name.endswith(".py")


class FileNames:
    """Hands out the names in one folder, counting up so that none is given twice."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()

    def transformed_code(self, function: str) -> str:
        return self._next(f"__transformed_code_{{}}_for_{_legal(function)}.py")

    def full_code(self, function: str) -> str:
        return self._next(f"full_code_for_{_legal(function)}_{{}}.py")

    def artifact(self, graph: str, stage: Stage) -> str:
        return self._next(f"{graph}.{stage.name}{'_' if stage is KERNEL else '.'}{{}}.py")

    def titled_graph(self, graph: str, title: str) -> str:
        return self._next(f"{graph}.{_legal(title)}.{{}}.py")

    def aot_source(self, record: str) -> str:
        return self._next(f"{record.removesuffix('_code')}_{{}}.cpp")

    def fx_code(self) -> str:
        return self._next("fx_graph_code_{}.py")

    def reproducer(self, kind: str) -> str:
        """Name a reproducer, without a suffix: the script and its inputs share the name."""
        return self._next(f"reproduce_{kind}_{{}}")

    def _next(self, pattern: str) -> str:
        key = pattern.upper().casefold()
        self._counts[key] += 1
        return pattern.format(self._counts[key] - 1)


def _legal(function: str) -> str:
    name = unicodedata.normalize("NFKC", function.strip("<>"))
    encoding = sys.getfilesystemencoding()
    data = re.sub(r"\W", "_", name.encode(encoding, "replace").decode(encoding)).encode()
    if len(data) > _FUNCTION_BYTES:
        tail = _RESUME_LINE.findall(data)[0]
        data = data[: _FUNCTION_BYTES - len(tail)] + tail
    return data.decode(errors="ignore") or "function"
