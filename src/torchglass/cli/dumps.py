"""What the commands that read a run share: their argument, and how they refuse it."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence

import click

from torchglass.cli.errors import BadInput
from torchglass.dump.discovery import processes_in
from torchglass.dump.processes import Process
from torchglass.dump.reader import DumpError, dump_folder
from torchglass.dump.text import one_line

DEFAULT = "torchglass_dump"

dumps_argument = click.argument("dumps", metavar="[DUMP]...", nargs=-1, type=click.Path(readable=False))
"""Dumps, TORCH_TRACE logs, or folders of either. Several are read as one run, as when each machine has its own."""


@contextlib.contextmanager
def opened(paths: Sequence[str]) -> Iterator[list[Process]]:
    """A `DumpError` in the block is bad input too: a process is read only when it is used."""
    try:
        yield processes_in(*map(dump_folder, paths or [DEFAULT]))
    except DumpError as error:
        raise BadInput(one_line(str(error), 2000)) from None
