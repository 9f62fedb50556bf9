"""`torchglass fix`."""

from __future__ import annotations

import importlib.util
import json
import sys
from typing import IO, Any

import click

from torchglass.analysis import NotApplicable
from torchglass.cli import experiments, patches, programs
from torchglass.cli.errors import BadInput
from torchglass.messages import say


@click.command(cls=programs.AnyProgramCommand)
@click.option("--apply", is_flag=True, help="Write the patch to the files.")
@click.option("--unsafe", is_flag=True, help="Also allow edits that change behaviour, such as a type or logging.")
@click.option("--patch", "given", type=click.File("rb"), metavar="FILE", help="Test only this diff, which you wrote.")
@click.option("--json", "as_json", is_flag=True, help="Print each candidate, its verdict and the measurements as JSON.")
@experiments.calls_option
@experiments.allow_writes_option
def fix(
    apply: bool,
    unsafe: bool,
    given: IO[bytes] | None,
    as_json: bool,
    calls: int | None,
    allow_writes: bool,
    program: list[str],
) -> None:
    """Print a tested patch that removes graph breaks and recompiles.

    The program usually runs twice, and whatever it writes to files is discarded. The exit status is 1 if a patch is
    printed but not applied. With --patch, it is 0 if your patch gives the same results and helps, and 1 if not.
    """
    command = programs.command_for(program, "fix")
    experiments.require_recent_torch()
    if importlib.util.find_spec("libcst") is None:
        raise BadInput("`fix` needs LibCST: pip install libcst")
    from torchglass.fixing.referee import Unfixable

    try:
        if given:
            _judge(given, command, calls, allow_writes, apply, as_json)
        else:
            _search(command, calls, unsafe, allow_writes, apply, as_json)
    except Unfixable as reason:
        raise BadInput(f"{reason}.") from None


def _search(
    command: list[str], calls: int | None, unsafe: bool, allow_writes: bool, apply: bool, as_json: bool
) -> None:
    from torchglass.fixing import summary
    from torchglass.fixing.search import Search

    with experiments.sandbox_for(command, allow_writes) as sandbox:
        say("the program will run at least twice, with its output hidden. --calls N shortens each run.")
        experiments.announce(sandbox, "those runs")
        search = Search(sandbox, command, calls, unsafe)
        best = search.best()
        files, texts = search.proposer.files, search.delivered(best)
        patch, _ = files.patch(texts)
        if as_json:
            _print_json({"patch": patch.decode(errors="replace") or None, **summary.of_search_as_json(search, best)})
        else:
            click.echo(patch, nl=False)
        for line in summary.lines(search, best):
            say(line)
    patches.apply_or_offer(files, texts, apply)


def _judge(
    given: IO[bytes], command: list[str], calls: int | None, allow_writes: bool, apply: bool, as_json: bool
) -> None:
    from torchglass.fixing.user_trial import HELPS, UserTrial

    try:
        trial = UserTrial(given.read())
    except NotApplicable as reason:
        raise BadInput(f"the patch {given.name} does not apply: {reason}.") from None
    with experiments.sandbox_for(command, allow_writes) as sandbox:
        experiments.announce(sandbox, "the runs with and without the patch")
        trial.run(sandbox, command, calls)
        if as_json:
            _print_json(trial.as_json())
        for line in trial.lines():
            say(line)
    if trial.verdict != HELPS:
        sys.exit(1)
    if apply:
        patches.apply_or_offer(trial.files, trial.texts, apply)


def _print_json(fields: dict[str, Any]) -> None:
    click.echo(json.dumps({"format": 1, **fields}, indent=2))
