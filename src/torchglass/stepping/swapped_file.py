"""A dump's file that runs in place of PyTorch's own code, and follows the user's edits."""

from __future__ import annotations

import abc
import contextlib
import linecache
import time
from collections.abc import Mapping, Sequence
from types import CodeType, FunctionType

from torchglass.dump.edits import Generated, Unusable
from torchglass.dump.events import Stack
from torchglass.stepping.revisions import Revision

_CLOCK_TICK = 2
"""Seconds. On some file systems, two writes this close together leave the same time."""


class SwappedFile(abc.ABC):
    def __init__(self, generated: Generated, role: str) -> None:
        self.path = generated.path
        self.role = role
        """Such as "backward"."""
        self.revision: Revision | None = None
        """What runs. None while PyTorch's own code does."""
        self.refusal: str | None = None
        self.first_lines: dict[int, int] = {}
        """For each line of a wrapped statement, the line on which all of it runs."""
        self._generated = generated
        self._undo = contextlib.ExitStack()
        self._stamp: object = None
        self._content: bytes | None = None
        self._origins: Mapping[int, Sequence[Stack]] | None = None

    @abc.abstractmethod
    def _load(self, revision: Revision, undo: contextlib.ExitStack) -> None:
        """Make this text run, or raise `Unusable`."""

    @abc.abstractmethod
    def _trace_back(self, revision: Revision) -> Mapping[int, Sequence[Stack]]: ...

    @property
    def origins(self) -> Mapping[int, Sequence[Stack]]:
        """Map each line of the file to the calls in the program that it computes."""
        if self._origins is None:
            self._origins = self._trace_back(self.revision) if self.revision else {}
        return self._origins

    def has_changed(self) -> bool:
        """Since the last time that this was asked."""
        before = self._stamp, self._content
        try:
            status = self.path.stat()
            self._stamp = (
                status.st_ino,
                status.st_size,
                status.st_mtime_ns,
                status.st_ctime_ns,
                self.path.parent.stat().st_mode,
            )
            if self._stamp == before[0] and before[1] is None:
                return False
            content = self.path.read_bytes()
        except OSError as error:
            self._stamp, self._content = error.errno, None
            return self._stamp != before[0]
        # The stamp of a file that is fresh cannot tell this content from the next.
        self._content = content if abs(time.time() - status.st_mtime) < _CLOCK_TICK else None
        return self._stamp != before[0] or content != before[1]

    def reload(self) -> None:
        self._undo.close()
        self.revision = self.refusal = self._origins = None
        linecache.cache.pop(str(self.path), None)
        try:
            with contextlib.ExitStack() as undo:
                revision = Revision(self._generated)
                self._load(revision, undo)
                self.revision, self._undo = revision, undo.pop_all()
        except SyntaxError as error:
            self.refusal = f"{type(error).__name__} at {self.path}:{error.lineno or 1}: {error.msg}"
        except Unusable as reason:
            self.refusal = str(reason)
        except Exception as error:  # A fault of ours must cost this file, and not the program.
            self.refusal = f"{type(error).__name__}: {error}"

    def close(self) -> None:
        self._undo.close()


def exchange(function: FunctionType, code: CodeType, undo: contextlib.ExitStack) -> None:
    """Give a function other code, so that whoever holds it already runs that too."""
    undo.callback(setattr, function, "__code__", function.__code__)
    function.__code__ = code
