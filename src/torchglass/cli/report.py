"""`torchglass report`."""

from __future__ import annotations

import contextlib
import sys
import time
import webbrowser
from collections.abc import Callable, Iterator
from pathlib import Path

import click

from torchglass.cli.dumps import dumps_argument, opened
from torchglass.cli.errors import BadInput
from torchglass.cli.output import write_output

_QUIET_SECONDS = 2
"""Where there is no terminal for a bar, a line of progress comes at most this often."""


@click.command()
@dumps_argument
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    type=click.Path(dir_okay=False, readable=False, path_type=Path),
    default="torchglass_report.html",
    show_default=True,
    help="Where to write the report.",
)
@click.option("--open", "and_open", is_flag=True, help="Open it in a browser.")
@click.option(
    "--source",
    metavar="DIR",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="For a TORCH_TRACE log: take the program's source files from DIR.",
)
@click.option("--all-graphs", is_flag=True, help="Draw every graph of a large run, however long that takes.")
def report(dumps: tuple[str, ...], output: Path, and_open: bool, source: Path | None, all_graphs: bool) -> None:
    """Write an HTML file that links source, graphs and kernels.

    It works offline, and contains your source code. DUMP is a dump, a TORCH_TRACE log, or a folder of either; by
    default, torchglass_dump. Several are read as one run.
    """
    from torchglass.report.build import Report  # Not at the top: `--help` would wait for Jinja.

    with opened(dumps) as processes:
        try:
            _check(output)
        except OSError as error:
            raise BadInput(f"cannot write {output}: {error.strerror}.") from None
        with _progress() as progress:
            made = Report(processes, source=source, all_graphs=all_graphs, progress=progress)
    write_output(output, made.pieces())
    if made.shortfall:
        click.echo(f"note: {made.shortfall}", err=True)
    click.echo(f"{made.diagnosis.verdict} Wrote {click.format_filename(output)}")
    if and_open and not webbrowser.open(output.resolve().as_uri()):
        click.echo("note: no browser was found. Copy the file to a machine that has one.", err=True)


def _check(output: Path) -> None:
    if not output.parent.is_dir():
        raise BadInput(f"cannot write {output}: there is no folder {output.parent}")
    if output.is_file() and output.stat().st_size and output.suffix.lower() not in (".html", ".htm"):
        with output.open("rb") as stream:
            if not stream.read(16).startswith(b"<!doctype html>"):
                raise BadInput(f"{output} exists and is not a report, so it is not replaced. Give -o another name.")


@contextlib.contextmanager
def _progress() -> Iterator[Callable[[str, float], None]]:
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.markup import escape
        from rich.progress import Progress

        with Progress(console=Console(stderr=True), transient=True) as bar:
            task = bar.add_task("", total=1)
            yield lambda doing, done: bar.update(task, description=escape(doing), completed=done)
        return
    last = time.monotonic()

    def say(doing: str, done: float) -> None:
        nonlocal last
        if time.monotonic() - last > _QUIET_SECONDS:
            last = time.monotonic()
            click.echo(f"{done:4.0%} {doing}", err=True)

    yield say
