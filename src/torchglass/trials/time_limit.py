"""Gives up a trial that takes too long, without ending its process."""

from __future__ import annotations

import contextlib
import functools
import signal
from collections.abc import Iterator


class TimeIsUp(BaseException):
    """It is no `Exception`, so that the compiler and the program's handlers let it through."""


@contextlib.contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Raise `TimeIsUp` in the block, and again each second, since a guard swallows what is raised inside it.

    Only the main thread can do that, and not on Windows. Elsewhere the command's own limit ends the process.
    """

    def give_up(*_: object) -> None:
        raise TimeIsUp

    with contextlib.ExitStack() as undo:
        with contextlib.suppress(ValueError, AttributeError):
            undo.callback(functools.partial(signal.signal, signal.SIGALRM), signal.signal(signal.SIGALRM, give_up))
            signal.setitimer(signal.ITIMER_REAL, seconds, 1)
            undo.callback(signal.setitimer, signal.ITIMER_REAL, 0)
        yield
