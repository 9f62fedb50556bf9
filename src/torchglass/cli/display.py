"""Where `torchglass show` puts what it has: in a browser, in a file, or on the terminal."""

from __future__ import annotations

import click

from torchglass.pipeline import text
from torchglass.pipeline.options import Options
from torchglass.pipeline.story import Story


def check(options: Options) -> None:
    pass


def show(story: Story, options: Options) -> None:
    click.echo("\n\n".join(block for _, block in text.blocks(story, options["diff"])))
