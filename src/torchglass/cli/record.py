"""`torchglass record`."""

from __future__ import annotations

from typing import Any

import click

from torchglass.cli import programs
from torchglass.cli.errors import BadInput
from torchglass.recording.bytecode import require_dill
from torchglass.recording.launch import AS_DEPYF_VARIABLE
from torchglass.recording.options import Options


@click.command(cls=programs.AnyProgramCommand)
@programs.output_option
@click.option("--run-source", is_flag=True, help="Run the verified source in place of Dynamo's bytecode.")
@programs.stage_option
@click.option(
    "--numerics",
    metavar="CHECK",
    multiple=True,
    help="`nan` finds where a NaN comes from, and `eager` where compiled code differs from eager. Repeatable.",
)
@click.option("--profile", is_flag=True, help="Count and time the calls of compiled code.")
@click.option("--provenance", is_flag=True, help="Link kernels to source lines exactly. This changes cache keys.")
@click.option(
    "--clean-wild-fx-code/--no-clean-wild-fx-code",
    default=True,
    help="Leave out (default) or keep PyTorch's intermediate graphs.",
)
@click.option("--log-bytecode", is_flag=True, help="Keep each frame's code objects beside its source. Needs dill.")
@click.option("--as-depyf", is_flag=True, help="Make `import depyf` give torchglass, in every process.")
def record(output: str, as_depyf: bool, program: list[str], **keywords: Any) -> None:
    """Run a program, and record what torch.compile does.

    The program needs no change. SCRIPT and MODULE run as they do under `python`. COMMAND is any command, such as
    `torchrun`, and every Python process that it starts is recorded. The exit status is that of the program.

    Afterwards, run `torchglass why` to read the findings.
    """
    try:
        options = Options(**keywords)
    except ValueError as error:
        raise BadInput(f"--{error}.") from None
    command = programs.command_for(program, "record")
    if options.log_bytecode and program[0] != "--":  # A command may start another Python.
        try:
            require_dill()
        except ModuleNotFoundError as error:
            raise BadInput(str(error)) from None
    programs.run_recorded(command, output, options, {AS_DEPYF_VARIABLE: "1"} if as_depyf else {})
