"""Holds the graph that a check is about, as the record knows it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from torchglass.dump import checks
from torchglass.dump.text import one_line
from torchglass.numerics.replay.signals import Interrupted
from torchglass.numerics.writer import NumericsWriter
from torchglass.tensors.operators import Unsafe

_T = TypeVar("_T")


@dataclass(eq=False)
class CheckedGraph:
    writer: NumericsWriter
    compile: int
    graph: str
    _said: set[tuple[str, str]] = field(default_factory=set)

    def note(self, what: str, reason: str) -> None:
        if (what, reason) not in self._said:
            self._said.add((what, reason))
            self.writer.add(checks.NotChecked(self.compile, self.graph, what, reason))

    def failed(self, what: str, error: Exception) -> None:
        self.writer.failed(self.compile, f"the numerics of {self.graph}", error)
        self.note(what, one_line(f"torchglass failed with {type(error).__name__}: {error}"))

    def attempt(self, what: str, action: Callable[[], _T]) -> _T | None:
        """Compute a part of a finding that the rest can do without."""
        try:
            return action()
        except (Interrupted, Unsafe) as reason:
            self.note(what, str(reason))
        except Exception as error:
            self.failed(what, error)
        return None
