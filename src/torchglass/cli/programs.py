"""What `record` and `debug` share: naming a program, running it recorded, and saying what came of it."""

from __future__ import annotations

import importlib.machinery
import importlib.metadata
import importlib.util
import os
import shlex
import shutil
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import ClassVar, NoReturn

import click
from click.shell_completion import CompletionItem

from torchglass.cli import process
from torchglass.cli.dumps import DEFAULT
from torchglass.cli.errors import BadInput
from torchglass.diagnosis import gaps, layout
from torchglass.diagnosis.findings import is_harmless
from torchglass.diagnosis.overview import open_index_with
from torchglass.diagnosis.run import diagnose
from torchglass.dump import folders, stages
from torchglass.dump.discovery import processes_in
from torchglass.dump.events import Start
from torchglass.dump.history import History
from torchglass.dump.index import summary
from torchglass.dump.journal import Journal
from torchglass.dump.names import INDEX
from torchglass.dump.processes import RecordedProcess
from torchglass.dump.reader import DumpError, Record, dump_folder, recorded_folders
from torchglass.dump.text import count
from torchglass.dynamo.releases import require_supported
from torchglass.messages import say
from torchglass.recording import launch
from torchglass.recording.options import Options
from torchglass.recording.runs import own_rank, run_id

_SUMMARISED = 3

output_option = click.option(
    "-o",
    "output",
    metavar="DIR",
    default=DEFAULT,
    show_default=True,
    help="The folder to write the dump to.",
    shell_complete=lambda ctx, option, incomplete: [CompletionItem(incomplete, "dir")],
)
stage_option = click.option(
    "--stage",
    type=click.Choice(list(stages.BACKENDS)),
    help="Replace the program's backend: run Dynamo's graphs (captured), or the forward and backward graphs (aot).",
)


class ProgramCommand(click.Command):
    """Splits the line where the program begins, as `python` does: the rest is the program's, dashes and all."""

    forms: ClassVar[tuple[str, ...]] = ("SCRIPT [ARGS]...", "-m MODULE [ARGS]...")

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        options = [option for option in self.params if isinstance(option, click.Option)]
        takes_value = {name for option in options if not option.is_flag for name in option.opts}
        end = 0
        while end < len(args) and args[end].startswith("-") and args[end] != "--" and args[end][:2] != "-m":
            end += 2 if args[end] in takes_value else 1
        super().parse_args(ctx, args[:end])
        ctx.params["program"] = args[end:]
        return []

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        if incomplete.startswith("-") and not ctx.params["program"]:
            return super().shell_complete(ctx, incomplete)
        return [CompletionItem(incomplete, "file")]

    def format_usage(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for number, form in enumerate(self.forms):
            formatter.write_usage(ctx.command_path, f"[OPTIONS] {form}", prefix=" " * 7 if number else "Usage: ")


class AnyProgramCommand(ProgramCommand):
    forms = (*ProgramCommand.forms, "-- COMMAND [ARGS]...")


def command_for(program: list[str], name: str) -> list[str]:
    if program in ([], ["--"], ["-m"]):
        raise click.UsageError("name a script, a module after -m, or a command after --.")
    if program[0] != "--":
        advice = f"For a command, put `--` first: torchglass {name} -- {program[0]}"
        return python_command(program, if_command=advice)
    if shutil.which(program[1]) is None:
        script = " For a Python script, leave out the `--`." if program[1].endswith(".py") else ""
        raise BadInput(f"no command {program[1]!r}.{script}")
    return program[1:]


def python_command(program: list[str], if_command: str) -> list[str]:
    """Build the command for a script or `-m MODULE`. `if_command` is the advice for a script that is a command."""
    first = program[0]
    if first.startswith("-m"):
        _check_module(first[2:] or program[1])
    elif not os.path.exists(first):
        raise BadInput(f"no script {first!r}." + (f" {if_command}" if shutil.which(first) else ""))
    _check_torch()
    return [sys.executable, *program]


def run_recorded(command: Sequence[str], output: str, options: Options, variables: Mapping[str, str]) -> NoReturn:
    """Run the program, and exit as it did."""

    def start(root: Path, run: str) -> process.Ended:
        return process.run(command, {**launch.environment(root, run, options), **variables})

    process.exit_like(record(command, output, start))


def record(
    command: Sequence[str],
    output: str,
    start: Callable[[Path, str], process.Ended],
    go_on: Callable[[list[RecordedProcess], process.Ended], None] = lambda processes, ended: None,
) -> int:
    """Have `start` run the program with a dump's folder and a run's id. Sum up the dump, and return the status.

    `go_on` is called before the summary.
    """
    run = run_id()
    try:
        root = dump_folder(output)
        folders.prepare(root, run, own_rank())
    except DumpError as error:
        raise BadInput(str(error)) from None
    except OSError:
        pass  # A full disk. The program runs all the same, and its recorder warns.
    try:
        ended = start(root, run)
    except OSError as error:
        raise BadInput(f"cannot run {command[0]}: {error.strerror}") from None
    try:
        conclusion, first = _conclude(root, run, ended.pid, ended.status)
        ours = [each for each in processes_in(root) if isinstance(each, RecordedProcess) and each.run == run]
        go_on(ours, ended)
        _summarise_findings(root, ours, first)
        say(conclusion)
    except (DumpError, OSError) as error:
        say(f"the dump in {root} is incomplete: {error}")
    return ended.status


def _check_torch() -> None:
    try:
        require_supported(importlib.metadata.version("torch"))
    except importlib.metadata.PackageNotFoundError:
        pass  # The program may find one by its own means.
    except RuntimeError as error:
        raise BadInput(str(error)) from None


def _check_module(name: str) -> None:
    # Only the top package: finding what is inside it would run its code in this process.
    package = name.partition(".")[0]
    found = package.isidentifier() and importlib.util.find_spec(package)
    if not found and not importlib.machinery.PathFinder.find_spec(package, [os.getcwd()]):
        script = " For a Python script, leave out the `-m`." if name.endswith(".py") else ""
        raise BadInput(f"no module {name!r}.{script}")


def _conclude(root: Path, run: str, pid: int, status: int) -> tuple[str, Path]:
    """Give the dump an up-to-date page to start from. Returns what to say of the dump, and that page's folder."""
    everyone = {folder: History(Record(folder)) for folder in recorded_folders(root)}
    ours = {folder: history for folder, history in everyone.items() if history.start and history.start.run == run}
    if root in ours:
        # Its writer may have been killed, or have ended before the other processes began.
        start = root
        if journal := Journal.reopen(root, say):
            _end_for_it(journal, pid, status)
    elif ours and (root / INDEX).exists() and root in everyone:
        start = next(iter(ours))  # The top folder is another job's.
    else:
        journal = Journal.begin(root, Start(run, os.getpid(), time.time()), say, afresh=False)
        journal.close()
        start = journal.folder
    index = _shortest(start / INDEX)
    if not ours:
        return f"nothing was compiled. {index} lists the likely reasons.", start
    processes = f", in {len(ours)} processes" if len(ours) > 1 else ""
    blocks = dict.fromkeys(str(_shortest(Path(path))) for history in ours.values() for path in history.paused_by)
    own = f"the program's own prepare_debug wrote to {', '.join(blocks)}"
    if blocks and not any(history.functions for history in ours.values()):
        return f"{own}. Nothing was compiled outside it.", start
    return (
        f"recorded {summary(list(ours.values()))}{processes}{f', and {own}' if blocks else ''}. Start at {index}",
        start,
    )


def _end_for_it(journal: Journal, pid: int, status: int) -> None:
    """End a record that its writer left open, as far as the program's status tells how that writer ended."""
    if status < 0:
        journal.close(f"signal {-status}")
    else:  # After `os._exit`, nothing is missing. But a launcher's status says nothing of its children.
        is_known = journal.history.start is not None and journal.history.start.pid == pid and not journal.is_cut_short
        journal.close(f"status {status}" if status else None, has_ended=is_known)


def _summarise_findings(root: Path, ours: list[RecordedProcess], start: Path) -> None:
    diagnosis = diagnose(ours)
    open_index_with(diagnosis, start, say)
    if losses := [gap for gap in diagnosis.gaps if gap.is_loss]:
        say(f"the dump can be read{gaps.but(losses)}.")
    findings = [finding for finding in diagnosis.findings if not is_harmless(finding)]
    for finding in findings[:_SUMMARISED]:
        say(layout.plain(layout.headline(finding)))
    if findings:
        argument = "" if root == Path(DEFAULT).absolute() else f" {shlex.quote(str(_shortest(root)))}"
        say(f"{count(len(findings), 'finding')}. For the details and fixes: torchglass why{argument}")


def _shortest(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
