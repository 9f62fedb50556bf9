"""`torchglass tune`."""

from __future__ import annotations

import importlib.util
import json
import math
import os
import re
from typing import TYPE_CHECKING

import click

from torchglass.cli import experiments, patches, programs
from torchglass.cli.dumps import DEFAULT
from torchglass.cli.errors import BadInput
from torchglass.dump.reader import DumpError, dump_folder
from torchglass.messages import say, write

if TYPE_CHECKING:
    from torchglass.tuning.search import Search

_SIZE = re.compile(r"(\d+(?:\.\d+)?) *(?:([kmgt])(i?))?b?", re.IGNORECASE)


def _size(ctx: click.Context, option: click.Parameter, text: str | None) -> int | None:
    if text is None:
        return None
    found = _SIZE.fullmatch(text.strip())
    power = " kmgt".index((found[2] or " ").lower()) if found else 0
    if not found or not (size := int(float(found[1]) * (1024 if found[3] else 1000) ** power)):
        raise click.BadParameter(f"{text!r} is not a size such as 800MB or 24GiB.")
    return size


def _minutes(ctx: click.Context, option: click.Parameter, minutes: float) -> float:
    if not 0 < minutes < math.inf:
        raise click.BadParameter(f"{minutes:g} is not a positive number.")
    return minutes


@click.command(cls=programs.AnyProgramCommand)
@click.option("--apply", is_flag=True, help="Write the patch to the files.")
@click.option("--unsafe", is_flag=True, help="Also try lower precision, and Inductor's own random numbers.")
@click.option(
    "--steps", metavar="N", type=click.IntRange(1), help="Minimise the total time of N steps, with compiling."
)
@click.option("--memory", metavar="SIZE", callback=_size, help="Limit the memory for tensors, such as 24GB.")
@click.option(
    "--minutes", metavar="M", default=30.0, callback=_minutes, help="Stop the search after M minutes (default: 30)."
)
@click.option("--calls", metavar="N", type=click.IntRange(3), help="Stop each run after N steps.")
@experiments.allow_writes_option
@click.option("--json", "as_json", is_flag=True, help="Print each candidate and the patch as JSON.")
def tune(
    apply: bool,
    unsafe: bool,
    steps: int | None,
    memory: int | None,
    minutes: float,
    calls: int | None,
    allow_writes: bool,
    as_json: bool,
    program: list[str],
) -> None:
    """Find where and how to compile a program, and print a patch.

    It measures several places and settings for torch.compile. The program does not have to call torch.compile yet. It
    usually runs twice, and is stopped after some steps. Whatever it writes to files is discarded. The exit status is 1
    if a patch is printed but not applied. The result is saved under torchglass_dump, for `torchglass report`.
    """
    command = programs.command_for(program, "tune")
    experiments.require_recent_torch()
    if importlib.util.find_spec("libcst") is None:
        raise BadInput("`tune` needs LibCST: pip install libcst")
    from torchglass.tuning.program import Untunable
    from torchglass.tuning.search import Goal, Search

    with experiments.sandbox_for(command, allow_writes) as sandbox:
        say("running the program eagerly, with its output hidden, to find its step. Ctrl-C prints the best so far.")
        experiments.announce(sandbox, "each run")
        search = Search(sandbox, command, calls, Goal(steps, memory, minutes, unsafe))
        try:
            search.run()
        except Untunable as reason:
            raise BadInput(f"{reason}.") from None
        except KeyboardInterrupt:
            if search.rows:
                search.stop = "it was interrupted, so no file is changed"
                _show(search, as_json)
            raise
        _show(search, as_json)
    texts, is_applied = search.texts(), False
    try:
        patches.apply_or_offer(search.files, texts, apply)
        is_applied = apply and bool(texts)
    finally:
        _write_dump(program, search, search.files.patch(texts)[0], is_applied)


def _write_dump(program: list[str], search: Search, patch: bytes, is_applied: bool) -> None:
    from torchglass.tuning import dumping

    name = os.path.basename(next((word for word in program if word.endswith(".py")), program[-1]))
    try:
        folder = dumping.folder_in(dump := dump_folder(DEFAULT))
        dumping.write(folder, name, search, patch.decode(errors="replace"), is_applied)
    except (DumpError, OSError) as error:
        say(f"the result was not saved for a report: {error}")
    else:
        argument = "" if folder == dump else f" {os.path.join(DEFAULT, folder.name)}"
        say(f"to see this in a browser: torchglass report{argument} --open")


def _show(search: Search, as_json: bool) -> None:
    from torchglass.tuning import summary, wording

    for line in ("", *wording.table(search.rows, search.winner, search.goal.steps), ""):
        write(line)
    patch, _ = search.files.patch(search.texts())
    if as_json:
        click.echo(json.dumps(summary.as_json(search, patch.decode(errors="replace")), indent=2))
    else:
        click.echo(patch, nl=False)
    for line in summary.lines(search):
        say(line)
