"""The `torchglass` command."""

from __future__ import annotations

import importlib

import click

import torchglass
from torchglass.messages import suggestion

# Each command, and the module here that defines it under the same name. One is imported only when it is wanted.
_COMMANDS = {
    "check": "check",
    "debug": "debug",
    "decompile": "decompile",
    "diff": "diff",
    "explain": "explain",
    "fix": "fix",
    "profile": "profile",
    "record": "record",
    "reduce": "reduce",
    "report": "report",
    "run": "pipeline",
    "show": "pipeline",
    "tune": "tune",
    "why": "why",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in _COMMANDS:
            return _load(_COMMANDS[cmd_name], cmd_name)
        return _load("pipeline", "custom") if ":" in cmd_name else None

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name = args[0]
        if not ctx.resilient_parsing and not name.startswith("-") and self.get_command(ctx, name) is None:
            ctx.fail(f"No such command {name!r}.{suggestion(name, _COMMANDS)}")
        return super().resolve_command(ctx, args)


def _load(module: str, name: str) -> click.Command:
    command: click.Command = getattr(importlib.import_module(f"{__name__}.{module}"), name)
    return command


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="To run a function of your own as a command, name it as MODULE:COMMAND. It takes the options of `show`.",
)
@click.version_option(torchglass.__version__, prog_name="torchglass")
def main() -> None:
    """See what torch.compile did to a program.

    \b
    Why does it recompile or break its graph?  torchglass record train.py
                                               torchglass why
    How can it be faster?                      torchglass tune train.py
    What does the compiled code compute?       torchglass debug train.py
    """
