"""Passes on the signals that were sent to this process alone, so that the program gets each signal once.

The program stays in our process group, where the terminal and job control treat it as they would without us. So a
signal to the group reaches it directly, and must not be passed on. A signal does not say where it was sent, but a
third process in the group, the probe, gets it too only if it was sent to the group.
"""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
import time
from collections.abc import Sequence

_NOT_FORWARDED = (
    *("SIGKILL", "SIGSTOP", "SIGTSTP", "SIGTTIN", "SIGTTOU", "SIGCONT"),  # These must act on this process too.
    *("SIGSEGV", "SIGBUS", "SIGFPE", "SIGILL", "SIGTRAP", "SIGSYS", "SIGPIPE", "SIGXFSZ"),  # These are about it.
)
_WATCHED = signal.valid_signals() - {getattr(signal, name, None) for name in _NOT_FORWARDED}
_SECONDS_FOR_THE_REST = 0.05
"""`timeout` signals its child and then the group, and Slurm and systemd signal each process of a job in turn."""
_SECONDS_BETWEEN_ROUNDS = 1

# It inherits our signal mask, so signals stay pending in it from its first instant. It takes those that it is asked
# about, and answers with all that it had.
_PROBE = """\
import os, signal
while asked := os.read(0, 1):
    had = signal.sigpending()
    while asked[0] in signal.sigpending():
        signal.sigwait(asked)
    os.write(1, bytes([0, *had]))
"""


def block() -> set[int | signal.Signals]:
    """Hold signals back from now on, for `forward_until_exit` to take. Return the mask that the program is due."""
    return signal.pthread_sigmask(signal.SIG_BLOCK, _WATCHED)


def forward_until_exit(program: subprocess.Popen[bytes], command: Sequence[str]) -> tuple[int, set[int]]:
    """Return the program's exit status, or minus the signal that ended it, and the signals that came meanwhile."""
    received: set[int] = set()
    signal.signal(signal.SIGCHLD, lambda *_: None)  # A signal that is ignored may be dropped, even while blocked.
    with contextlib.closing(_Probe(command)) as probe:
        while (status := program.poll()) is None:
            if (number := _next_signal()) is None:
                probe.forget_strays()
            elif number != signal.SIGCHLD:
                received.add(number)
                if not _has_reached(program, number, probe):
                    program.send_signal(number)
    return status, received | signal.sigpending()


def _next_signal() -> int | None:
    if sys.platform == "darwin":
        return signal.sigwait(_WATCHED)
    info = signal.sigtimedwait(_WATCHED, _SECONDS_BETWEEN_ROUNDS)
    return info.si_signo if info else None


def _has_reached(program: subprocess.Popen[bytes], number: int, probe: _Probe) -> bool:
    """Find out whether a signal that we have just taken went to the program as well."""
    if not probe.take(number):
        time.sleep(_SECONDS_FOR_THE_REST)
        if not probe.take(number):
            return False
    # Several signals to the group count as one in the probe, so our copies of them must go too.
    _wait_for_group_signals()
    while number in signal.sigpending():
        signal.sigwait([number])
    with contextlib.suppress(ProcessLookupError):
        return os.getpgid(program.pid) == os.getpgrp()
    return True


def _wait_for_group_signals() -> None:
    """Return once a signal that is on its way to the group has reached every member.

    The kernel holds a lock while it signals a group, and takes the same lock for this call, which changes nothing.
    """
    if group := os.getpgrp():  # It is 0 where the group's leader is outside our container.
        with contextlib.suppress(PermissionError):
            os.setpgid(0, group)


class _Probe:
    """A process in our group that nobody signals by itself. If it cannot run, every signal is passed on."""

    def __init__(self, command: Sequence[str]) -> None:
        self._strays: set[int] = set()
        self._process = None
        # With the program's words on its command line, and not ours, `pkill -f` picks it when it picks the program.
        arguments = [sys.executable, "-I", "-S", "-c", _PROBE, *command]
        with contextlib.suppress(OSError):
            pipe = subprocess.PIPE
            self._process = subprocess.Popen(arguments, bufsize=0, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)

    def take(self, number: int) -> bool:
        """Say whether the probe has had this signal since it was last asked."""
        self._strays.clear()
        _wait_for_group_signals()
        return number in self._ask(number)

    def forget_strays(self) -> None:
        """Drop what the probe has held for a whole round in which we got nothing, as after `pkill python`."""
        for number in self._strays:
            self._ask(number)
        self._strays = self._ask(0)

    def _ask(self, number: int) -> set[int]:
        if self._process and self._process.stdin and self._process.stdout:
            with contextlib.suppress(BrokenPipeError):
                self._process.stdin.write(bytes([number]))
                return set(self._process.stdout.read(signal.NSIG + 1)[1:])
        return set()

    def close(self) -> None:
        if self._process:
            self._process.kill()
            self._process.communicate()
