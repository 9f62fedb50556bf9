"""`torchglass reduce`."""

from __future__ import annotations

import sys
from pathlib import Path

import click

from torchglass import saving
from torchglass.cli import experiments, process, programs
from torchglass.cli.errors import BadInput
from torchglass.cli.output import writing
from torchglass.messages import say
from torchglass.reduction import output as scripts
from torchglass.reduction.reduce import reduce as reduce_program


@click.command(cls=programs.AnyProgramCommand)
@click.option("-o", "output", metavar="FILE", default="reduced.py", show_default=True, help="The script to write.")
@click.option(
    "--minutes",
    metavar="N",
    type=click.FloatRange(0, 10**5, min_open=True),
    default=30,
    show_default=True,
    help="Stop after this long.",
)
@experiments.calls_option
@experiments.allow_writes_option
def reduce(output: str, minutes: float, calls: int | None, allow_writes: bool, program: list[str]) -> None:
    """Write a small script that shows how the compiler crashes or gives a wrong result.

    The program runs once, and its files stay as they are. At the time limit or on Ctrl-C, the smallest script so far is
    written. The exit status is 1 if no script is written.
    """
    command, file = programs.command_for(program, "reduce"), Path(output)
    experiments.require_recent_torch()
    with writing(file):
        if not scripts.is_replaceable(file):
            raise BadInput(f"{output} exists, and is not as `reduce` wrote it. Move it, or name another file with -o.")
        saving.require_writable(file)
    with experiments.sandbox_for(command, allow_writes) as sandbox:
        say("running the program once, with its output hidden, to save its graphs.")
        experiments.announce(sandbox, "this run")
        if (reduced := reduce_program(sandbox, command, minutes * 60, calls)) is None:
            sys.exit(1)
        with process.uninterrupted(), writing(file):
            script, data = scripts.save(reduced.text, reduced.data, file)
    if data:
        say(f"the script needs {data}, which holds real values from the program. They may include weights.")
    say(f"wrote {script}: {reduced.summary}")
