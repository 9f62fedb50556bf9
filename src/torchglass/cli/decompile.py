"""`torchglass decompile`."""

from __future__ import annotations

import os
import sys
import warnings
from pathlib import Path

import click
from pygments import highlight
from pygments.formatters.terminal import TerminalFormatter
from pygments.lexers.python import PythonLexer

from torchglass import decompiler
from torchglass.cli.errors import BadInput
from torchglass.cli.references import resolve
from torchglass.decompiler.pyc import read_pyc


@click.command()
@click.argument("target", metavar="MODULE:FUNCTION|FILE.pyc")
def decompile(target: str) -> None:
    """Turn bytecode back into verified Python source.

    MODULE is imported, so its top-level code runs. FUNCTION may be dotted, as in json.decoder:JSONDecoder.decode.
    FILE.pyc is read and not run; it must come from this version of Python.
    """
    try:
        found = _find(target)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            text = decompiler.decompile(found)
    except decompiler.DecompilationError as error:
        raise BadInput(str(error)) from None
    for warning in caught:
        click.echo(f"torchglass: warning: {warning.message}", err=True)
    if sys.stdout.isatty() and not os.environ.get("NO_COLOR"):
        text = highlight(text, PythonLexer(), TerminalFormatter())
    click.echo(text.encode(), nl=False)  # Python source is UTF-8, whatever the locale.


def _find(target: str) -> object:
    if target.endswith(".py"):
        raise BadInput(f"{target} is source already. Pass MODULE:FUNCTION, or a .pyc file.")
    if target.endswith(".pyc") or (":" not in target and os.path.isfile(target)):
        return read_pyc(Path(target))
    return resolve(target)
