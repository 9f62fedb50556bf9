"""The `torchglass` command."""

import click

import torchglass
from torchglass.cli.debug import debug
from torchglass.cli.decompile import decompile
from torchglass.cli.record import record


@click.group(commands=[debug, decompile, record], context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(torchglass.__version__, prog_name="torchglass")
def main() -> None:
    """See what torch.compile did to a program."""
