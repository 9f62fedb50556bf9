"""The `torchglass` command."""

import click

import torchglass
from torchglass.cli.check import check
from torchglass.cli.debug import debug
from torchglass.cli.decompile import decompile
from torchglass.cli.diff import diff
from torchglass.cli.record import record
from torchglass.cli.why import why


@click.group(
    commands=[check, debug, decompile, diff, record, why], context_settings={"help_option_names": ["-h", "--help"]}
)
@click.version_option(torchglass.__version__, prog_name="torchglass")
def main() -> None:
    """See what torch.compile did to a program."""
