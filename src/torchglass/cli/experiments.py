"""What the commands share that run the program on their own account: the options, and containing those runs."""

from __future__ import annotations

import contextlib
import importlib.metadata
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from torchglass import profiling
from torchglass.cli import process
from torchglass.cli.errors import BadInput
from torchglass.containment.plan import UNCONTAINED
from torchglass.containment.sandbox import CannotContain, Sandbox
from torchglass.dynamo.releases import is_before
from torchglass.messages import say

calls_option = click.option(
    "--calls", metavar="N", type=click.IntRange(1), help="Stop each run once a compiled function has had N calls."
)
allow_writes_option = click.option(
    "--allow-writes", is_flag=True, help="Run even if your files cannot be protected from the program's writes."
)


def require_recent_torch() -> None:
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):
        if is_before(version := importlib.metadata.version("torch"), profiling.SINCE):
            raise BadInput(f"this command needs torch {profiling.SINCE} or later, and this is torch {version}.")


@contextlib.contextmanager
def sandbox_for(command: Sequence[str], allow_writes: bool) -> Iterator[Sandbox]:
    """Yield what contains the command's runs. A signal in the block ends them all, and then this process."""
    with process.interruptible(), tempfile.TemporaryDirectory(prefix="torchglass-") as scratch:
        try:
            sandbox = Sandbox(Path(scratch), command, allow_writes)
        except CannotContain as reason:
            raise BadInput(
                f"the program was not started, because its writes cannot be contained here ({reason}). "
                "Each run could overwrite your checkpoints. If that is acceptable, pass --allow-writes."
            ) from None
        yield sandbox


def announce(sandbox: Sandbox, runs: str) -> None:
    """Say what becomes of the effects of `runs`, which is a phrase such as "this run"."""
    if sandbox.method == UNCONTAINED:
        say(f"writes cannot be contained here, so the program really writes its files in {runs}.")
    else:
        say(
            f"whatever the program writes to files in {runs} is discarded, and experiment trackers are off. "
            "Other network requests are still sent."
        )
