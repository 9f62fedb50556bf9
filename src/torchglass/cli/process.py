"""Runs a program so that, seen from outside, this process is that program."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, NoReturn

from torchglass.cli import signals
from torchglass.containment import linux

_REQUESTS_TO_END = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


class Ended(NamedTuple):
    pid: int
    status: int
    """The exit status, or minus the signal that ended it."""
    was_asked_to_end: bool = False
    """Whether a signal such as Ctrl-C came, which the program may have handled."""


def run(command: Sequence[str], environment: Mapping[str, str]) -> Ended:
    """Run the program, and pass signals on to it."""
    if sys.platform == "win32":
        program = subprocess.Popen(command, env=environment, close_fds=False)
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # The console signals the program too.
        return Ended(program.pid, program.wait())
    mask = signals.block()

    def prepare() -> None:
        if sys.platform == "linux":  # SIGKILL cannot be forwarded, but Linux can be asked to pass it on.
            linux.set_for_process(linux.PR_SET_PDEATHSIG, signal.SIGKILL)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    program = subprocess.Popen(command, env=environment, close_fds=False, preexec_fn=prepare)
    status, received = signals.forward_until_exit(program, command)
    heeded = {number for number in _REQUESTS_TO_END if signal.getsignal(number) != signal.SIG_IGN}
    return Ended(program.pid, status, bool(received & heeded))


def exit_like(status: int) -> NoReturn:
    """End as the program did, so that a shell or a scheduler can tell a signal from a failure."""
    if status < 0 and sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # Our core file would replace the program's.
        with contextlib.suppress(OSError):  # SIGKILL has no handler to reset.
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [-status])
        status = 128 - status
    sys.exit(status)


@contextlib.contextmanager
def interruptible() -> Iterator[None]:
    """Turn a request to end into `KeyboardInterrupt`. If that leaves the block, this process ends by the signal."""
    received = []

    def interrupt(number: int, frame: object) -> None:
        received.append(number)
        raise KeyboardInterrupt

    heeded = (number for number in _REQUESTS_TO_END if signal.getsignal(number) != signal.SIG_IGN)
    handlers = {number: signal.signal(number, interrupt) for number in heeded}
    try:
        yield
    except KeyboardInterrupt:
        sys.stdout.flush()
        exit_like(-(received or [signal.SIGINT])[0])
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def heed_signals() -> None:
    """Take signals again. `run` leaves them held back, so that a second Ctrl-C does not cost the dump its summary."""
    if sys.platform != "win32":
        signal.pthread_sigmask(signal.SIG_SETMASK, [])


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold back a request to end until the block is over."""
    if sys.platform == "win32":
        yield
        return
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _REQUESTS_TO_END)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
