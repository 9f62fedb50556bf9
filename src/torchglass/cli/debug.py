"""`torchglass debug`."""

from __future__ import annotations

import shutil

import click

from torchglass.cli import programs
from torchglass.cli.errors import BadInput
from torchglass.dynamo.settings import KERNELS_WITH_SYMBOLS
from torchglass.messages import say
from torchglass.recording.options import Options
from torchglass.stepping import native
from torchglass.stepping.program import environment


@click.command(cls=programs.ProgramCommand)
@programs.output_option
@click.option(
    "-c", "--command", "commands", metavar="COMMAND", multiple=True, help="Run this debugger command. Repeatable."
)
@programs.stage_option
@click.option("--gdb", is_flag=True, help="Use gdb, and stop in Inductor's first CPU kernel.")
def debug(output: str, commands: tuple[str, ...], stage: str | None, gdb: bool, program: list[str]) -> None:
    """Step through a program's compiled code in pdb.

    Set a breakpoint on one of your own lines with `break FILE:LINE`. The debugger stops in the generated code that
    computes that line, in the forward and in the backward pass. `guards` says why this compiled variant ran and the
    others did not. Edits to the files in the dump take effect. The exit status is that of the program.
    """
    program = program[1:] if program[:1] == ["--"] else program
    if program in ([], ["-m"]):
        raise click.UsageError("name a script, or a module after -m.")
    command = programs.python_command(program, if_command="Only a Python script or module can be debugged.")
    if not gdb:
        programs.run_recorded(command, output, Options(stage=stage), environment(commands))
    if stage:
        raise BadInput("--gdb stops in Inductor's kernels, and with --stage there are none. Leave out one of the two.")
    if shutil.which("gdb") is None:
        raise BadInput("--gdb needs gdb, which is not on the PATH. Install it, as with `apt install gdb`.")
    say("Inductor will build its CPU kernels with symbols, and gdb will stop in each function named `kernel`.")
    programs.run_recorded(native.under_gdb(command, commands), output, Options(), KERNELS_WITH_SYMBOLS)
