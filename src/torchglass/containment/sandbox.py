"""Chooses how this machine can contain a run, and starts runs in that way."""

from __future__ import annotations

import contextlib
import errno
import getpass
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

from torchglass.containment.inside import TEMPORARY_VARIABLE
from torchglass.containment.plan import CACHE_VARIABLES, LANDLOCK, OVERLAY, UNCONTAINED, Plan, is_under

_TRACKERS_OFF = {
    "WANDB_MODE": "disabled",
    "COMET_MODE": "disabled",
    "COMET_START_ONLINE": "0",
    "COMET_DISABLE_AUTO_LOGGING": "1",
    "NEPTUNE_MODE": "offline",
    "CLEARML_OFFLINE_MODE": "1",
    "SWANLAB_MODE": "disabled",
    "DISABLE_MLFLOW_INTEGRATION": "TRUE",
}
_START_ELSEWHERE = ("srun", "sbatch", "ssh", "docker", "podman", "kubectl", "qsub", "bsub")
"""Commands that have a daemon start the program."""
_KEEPER = (
    "import sys; sys.path.append(sys.argv[1]); from torchglass.containment import keeper; "
    "getattr(keeper, sys.argv[2])(int(sys.argv[3]), sys.argv[4:])"
)


class CannotContain(Exception):
    """The message says why."""


class Sandbox:
    def __init__(self, scratch: Path, command: Sequence[str], allow_writes: bool = False) -> None:
        """`scratch` is an empty temporary folder, which runs really write to. Raises `CannotContain`."""
        self.scratch = scratch.resolve()
        self._allows_writes = allow_writes
        self.method, reasons = UNCONTAINED, []
        if (name := os.path.basename(command[0])) in _START_ELSEWHERE:
            reasons.append(f"{name} starts it through a daemon, so put torchglass inside that command")
        elif sys.platform != "linux":
            reasons.append("that needs Linux")
        # Landlock refuses some writes, and those are what --allow-writes is there to let through.
        for method in () if reasons else (OVERLAY,) if allow_writes else (OVERLAY, LANDLOCK):
            if (error := self._adopt(method)) is None:
                return
            reasons.append(f"{'an overlay mount' if method == OVERLAY else 'Landlock'}: {error}")
        if not allow_writes:
            raise CannotContain("; ".join(reasons))

    def _adopt(self, method: str) -> str | None:
        """Use a method from now on if it works here, or say why it does not."""
        earlier, self.method = self.method, method
        with self.started([], os.environ) as probe:
            probe.wait()
        if probe.status != 0:
            self.method = earlier
            return probe.error or "it failed"
        return None

    def changes_method_after(self, errors: str) -> bool:
        """Given what a failed run said, change to a method that may suit it better, and return whether there is one.

        Without root, an overlay cannot write below a folder that has another owner or group, and gives this error.
        """
        is_to_blame = self.method == OVERLAY and os.strerror(errno.EOVERFLOW) in errors
        return is_to_blame and self._adopt(LANDLOCK) is None

    @contextlib.contextmanager
    def started(
        self,
        command: Sequence[str],
        environment: Mapping[str, str],
        aliases: Mapping[Path, Path] = {},
        **streams: IO[bytes] | int | None,
    ) -> Iterator[Run]:
        """Start a command, and end all of its processes with the block."""
        report = self.scratch / f"{uuid.uuid4().hex}.json"
        folders = {str(alias): str(folder.resolve()) for alias, folder in aliases.items()}
        plan = Plan(self.method, str(self.scratch), str(report), compile_caches(), folders, not self._allows_writes)
        variables = {**environment, **_TRACKERS_OFF, TEMPORARY_VARIABLE: tempfile.gettempdir()}
        if "MLFLOW_TRACKING_URI" in variables:
            variables["MLFLOW_TRACKING_URI"] = (self.scratch / "mlruns").as_uri()
        if sys.platform == "linux":
            command, variables = _keeper("keep", command), variables | plan.environment()
        else:
            for alias, folder in aliases.items():
                alias.symlink_to(folder)
        options: dict[str, Any] = streams
        run = Run(subprocess.Popen(command, env=variables, start_new_session=True, **options), report)
        try:
            yield run
        finally:
            run.end()


class Run:
    def __init__(self, process: subprocess.Popen[bytes], report: Path) -> None:
        self._process, self._report = process, report
        self.refused: list[str] = []
        """The paths whose writing was refused. Like `error`, it is known once the run has been ended."""
        self.error: str | None = None
        """Why it could not be started."""

    @property
    def status(self) -> int | None:
        return self._process.poll()

    def wait(self, seconds: float | None = None) -> int | None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            return self._process.wait(seconds)
        return None

    def interrupt(self) -> None:
        self._process.send_signal(signal.SIGINT)

    def end(self) -> None:
        """Kill its processes, so that no handler or `finally` of the program's runs."""
        if sys.platform in ("linux", "win32"):
            self._process.terminate()
        else:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        with contextlib.suppress(FileNotFoundError):
            report = json.loads(self._report.read_bytes())
            self.error = report.get("error")
            self.refused = [path for path in report.get("refused", ()) if "/__pycache__" not in path]


@contextlib.contextmanager
def ended_with_us() -> Iterator[dict[str, str]]:
    """Yield variables for a run that is not contained. If we are killed, so are all processes that have them."""
    name, value = "TORCHGLASS_OWNER", uuid.uuid4().hex
    if sys.platform != "linux":
        yield {}
        return
    quiet = subprocess.DEVNULL
    command = _keeper("watch", [f"{name}={value}"])
    with subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet, start_new_session=True) as watcher:
        try:
            yield {name: value}
        finally:
            watcher.kill()


def _keeper(function: str, arguments: Sequence[str]) -> list[str]:
    packages = str(Path(__file__).parents[2])
    return [sys.executable, "-I", "-S", "-c", _KEEPER, packages, function, str(os.getpid()), *arguments]


def compile_caches() -> list[str]:
    """List the folders of PyTorch's compile caches, except one that may hold the user's own files too."""
    try:
        user = re.sub(r'[\\/:*?"<>|]', "_", getpass.getuser())
    except (KeyError, OSError):  # A container's user may have no name.
        user = f"uid_{os.getuid()}"
    made = [os.path.join(tempfile.gettempdir(), f"torchinductor_{user}")]
    made += filter(None, map(os.environ.get, CACHE_VARIABLES))
    for folder in made:
        with contextlib.suppress(OSError):
            os.makedirs(folder, exist_ok=True)
    home = os.path.realpath(os.path.expanduser("~"))
    others = (os.path.join(home, name) for name in (".triton", ".nv", ".cache/torch/kernels"))
    own = (os.getcwd(), home, os.path.realpath(tempfile.gettempdir()))
    folders = dict.fromkeys(map(os.path.realpath, filter(os.path.isdir, (*made, *others))))
    return [folder for folder in folders if not any(is_under(each, [folder]) for each in own)]
