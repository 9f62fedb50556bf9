"""`torchglass fix`."""

from __future__ import annotations

import importlib.util
import os
import sys

import click

from torchglass.cli import experiments, process, programs
from torchglass.cli.errors import BadInput
from torchglass.dump.text import count
from torchglass.messages import say


@click.command(cls=programs.AnyProgramCommand)
@click.option("--apply", is_flag=True, help="Write the patch to the files.")
@click.option("--unsafe", is_flag=True, help="Allow edits that may change a type, an error or the logs.")
@experiments.calls_option
@experiments.allow_writes_option
def fix(apply: bool, unsafe: bool, calls: int | None, allow_writes: bool, program: list[str]) -> None:
    """Print a patch for graph breaks and recompiles that has been tried on the program.

    The program usually runs twice, and its files stay as they are. The exit status is 1 if a patch is printed
    and not applied.
    """
    command = programs.command_for(program, "fix")
    experiments.require_recent_torch()
    if importlib.util.find_spec("libcst") is None:
        raise BadInput("`fix` needs LibCST: pip install 'torchglass[fix]'")
    from torchglass.fixing import summary
    from torchglass.fixing.edits import NotApplicable
    from torchglass.fixing.referee import Unfixable
    from torchglass.fixing.search import Search

    with experiments.sandbox_for(command, allow_writes) as sandbox:
        say("the program will run at least twice, with its output hidden. --calls N shortens each run.")
        experiments.announce(sandbox, "those runs")
        try:
            search = Search(sandbox, command, calls, unsafe)
            best = search.best()
        except Unfixable as reason:
            raise BadInput(f"{reason}.") from None
        patch, root = search.proposer.files.patch(best.texts)
        click.echo(patch, nl=False)
        for line in summary.lines(search, best):
            say(line)
    if not patch:
        return
    if not apply:
        folder = "" if root == os.path.realpath(".") else f" in {root}"
        say(f"nothing was written. Use --apply, or give the patch to `git apply`{folder}.")
        sys.exit(1)
    try:
        with process.uninterrupted():
            search.proposer.files.write(best.texts)
    except OSError as error:
        raise BadInput(f"the patch was not applied: cannot write {error.filename or 'it'}: {error.strerror}.") from None
    except NotApplicable as reason:
        raise BadInput(f"the patch was not applied: {reason}.") from None
    say(f"wrote {count(len(best.texts), 'file')}.")
