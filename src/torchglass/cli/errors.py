"""How a command refuses its input."""

import difflib
from collections.abc import Iterable

import click


class BadInput(click.ClickException):
    """One message that names the cause, and exit status 2."""

    exit_code = 2


def suggestion(name: str, choices: Iterable[str]) -> str:
    close = difflib.get_close_matches(name, list(choices), n=1)
    return f" Did you mean {close[0]!r}?" if close else ""
