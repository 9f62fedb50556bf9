"""The process between torchglass and a run. It contains the run, and ends all of it when the run or torchglass ends.

It is in a session of its own, so it survives whatever kills torchglass. SIGTERM makes it end the run, and it passes
SIGINT on. It exits as the run's first process did.
"""

from __future__ import annotations

import contextlib
import json
import os
import resource
import select
import shutil
import signal
import socket
import sys
import tempfile
import time
from collections.abc import Callable
from typing import NoReturn

from torchglass.containment import landlock, linux, overlay, refusals
from torchglass.containment.plan import LANDLOCK, OVERLAY, Plan

_CANNOT_START = 126
_POLL_MILLISECONDS = 100


def keep(parent: int, command: list[str]) -> NoReturn:
    """Run the command as the plan in the environment says. With no command, only see whether that can be done."""
    plan = Plan.of_this_process()
    with tempfile.TemporaryDirectory(prefix="torchglass-", ignore_cleanup_errors=True) as layer:
        status = _Keeper(plan._replace(layer=os.path.realpath(layer), keeper=os.getpid()), parent).run(command)
    if os.getppid() != parent:
        shutil.rmtree(plan.scratch, ignore_errors=True)
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with contextlib.suppress(OSError):  # SIGKILL has no handler to reset.
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    sys.exit(status)


def watch(parent: int, mark: list[str]) -> None:
    """Wait for torchglass to die, and then end the processes that have this text in their environment."""

    def is_marked(pid: int) -> bool:
        with contextlib.suppress(OSError), open(f"/proc/{pid}/environ", "rb") as environment:
            return os.fsencode(mark[0]) in environment.read().split(b"\0")
        return False

    while os.getppid() == parent:
        time.sleep(_POLL_MILLISECONDS / 1000)
    _kill_all(lambda: [pid for pid, _ in linux.living_processes() if is_marked(pid)])


class _Keeper:
    def __init__(self, plan: Plan, parent: int) -> None:
        self._plan, self._parent = plan, parent
        self._supervisor: refusals.Supervisor | None = None

    def run(self, command: list[str]) -> int:
        linux.set_for_process(linux.PR_SET_CHILD_SUBREAPER, 1)  # Orphans, such as daemons, stay our descendants.
        ours, theirs = socket.socketpair()
        signals = _signal_pipe()
        if (child := os.fork()) == 0:
            self._become(command, theirs)
        theirs.close()
        try:
            return self._serve(child, ours, signals)
        finally:
            _kill_all(linux.descendants)
            with contextlib.suppress(ChildProcessError):
                while os.waitpid(-1, os.WNOHANG)[0]:
                    pass
            if supervisor := self._supervisor:
                for path in supervisor.in_shared_memory:
                    shutil.rmtree(path, ignore_errors=True)
                    with contextlib.suppress(OSError):
                        os.unlink(path)
                if supervisor.refused:
                    self._report(refused=list(supervisor.refused))

    def _become(self, command: list[str], keeper: socket.socket) -> NoReturn:
        plan, status = self._plan, _CANNOT_START
        try:
            signal.set_wakeup_fd(-1)
            for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and the command would inherit that.
                signal.signal(number, signal.SIG_DFL)
            os.setpgid(0, 0)  # A program may signal its own group.
            os.environ.update(plan.environment())
            for alias, folder in plan.aliases.items():
                os.mkdir(alias) if plan.method == OVERLAY else os.symlink(folder, alias)
            if plan.method == OVERLAY:
                overlay.enter(plan, command)
            elif plan.method == LANDLOCK:
                os.mkdir(temporary := f"{plan.layer}/tmp")
                os.environ.update(TMPDIR=temporary, PYTHONDONTWRITEBYTECODE="1")
                landlock.enter(plan)
                socket.send_fds(keeper, [b"listener"], [refusals.install_filter()])
            linux.set_for_process(linux.PR_SET_PDEATHSIG, signal.SIGKILL)
            if command:
                os.execvp(command[0], command)
            status = 0
        except OSError as error:
            self._report(error=error.strerror or str(error))
        finally:
            os._exit(status)

    def _serve(self, child: int, channel: socket.socket, signals: int) -> int:
        poll = select.poll()
        poll.register(signals, select.POLLIN)
        for listener in socket.recv_fds(channel, 16, 1)[1]:
            self._supervisor = refusals.Supervisor(self._plan, listener)
            poll.register(listener, select.POLLIN)
        while os.getppid() == self._parent:
            for descriptor, events in poll.poll(_POLL_MILLISECONDS):
                if descriptor == signals:
                    numbers = os.read(signals, 256)
                    if signal.SIGTERM in numbers:
                        return -signal.SIGKILL
                    if signal.SIGINT in numbers:
                        os.kill(child, signal.SIGINT)
                elif self._supervisor and events & select.POLLIN:
                    self._supervisor.answer()
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == child:
                    return os.waitstatus_to_exitcode(ended[1])
        return -signal.SIGKILL

    def _report(self, **fields: object) -> None:
        with contextlib.suppress(OSError), open(self._plan.report, "w") as file:
            json.dump(fields, file)


def _signal_pipe() -> int:
    """Return a descriptor from which the numbers of signals can be read."""
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    for number in (signal.SIGCHLD, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    return reader


def _kill_all(find: Callable[[], list[int]]) -> None:
    """Kill until none is left, since one may start another meanwhile. No handler of the program's gets to run."""
    spared: set[int] = set()
    while pids := [pid for pid in find() if pid not in spared]:
        # Stopped first, so that none sees another die and acts on that.
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for pid in pids:
                try:
                    os.kill(pid, number)
                except (ProcessLookupError, PermissionError):
                    spared.add(pid)
        time.sleep(0.01)
