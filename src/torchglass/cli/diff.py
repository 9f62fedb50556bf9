"""`torchglass diff`."""

from __future__ import annotations

import itertools
import sys

import click

from torchglass.cli import terminal
from torchglass.cli.dumps import opened
from torchglass.comparison.processes import Difference
from torchglass.comparison.runs import FINDINGS, compare
from torchglass.diagnosis import gaps
from torchglass.dump.text import one_line

_MOST_LINES, _MOST_ENTRIES = 12, 10


@click.command()
@click.argument("a", type=click.Path(readable=False))
@click.argument("b", type=click.Path(readable=False))
@click.option("--all", "everything", is_flag=True, help="Print all differences in full.")
def diff(a: str, b: str, everything: bool) -> None:
    """Show what differs between two runs, or two ranks.

    A and B are dumps, TORCH_TRACE logs, or folders such as torchglass_dump/rank_1. Names, paths and line numbers are
    ignored. The exit status is 1 if findings, graphs, kernels or settings differ. Different times do not change it.
    """
    with opened([a]) as first, opened([b]) as second:
        comparison = compare(first, second)
    for section, group in itertools.groupby(comparison.differences, key=lambda difference: difference.section):
        terminal.say(section, "summary")
        entries = list(group)
        for difference in entries if everything else entries[:_MOST_ENTRIES]:
            _show(difference, everything or section == FINDINGS)
        if not everything and len(entries) > _MOST_ENTRIES:
            terminal.say(f"and {len(entries) - _MOST_ENTRIES} more, which --all shows", "aside", 2)
        print()
    if not comparison.differences:
        terminal.say(f"No differences in findings, graphs, kernels or configuration{gaps.but(comparison.gaps)}.")
    for title, lines in (("Compile time", comparison.times), ("Run time", comparison.run_times)):
        if lines:
            terminal.say(title, "summary")
        for line in lines:
            terminal.say(one_line(line, 1000), indent=2)
    terminal.show_notes(comparison.notes)
    sys.exit(1 if comparison.differences else 0)


def _show(difference: Difference, whole: bool) -> None:
    terminal.say(one_line(difference.statement, 1000), indent=2)
    # Some of each side, even where one block of the first is long.
    quota = {sign: len(difference.lines) if whole else _MOST_LINES // 2 for sign in "-+"}
    for line in difference.lines:
        quota[line[0]] -= 1
        if quota[line[0]] >= 0:
            terminal.say(one_line(line, 1000 if whole else 200), "added" if line[0] == "+" else "removed", 4)
    if hidden := sum(max(0, -left) for left in quota.values()):
        terminal.say(f"and {hidden} more lines, which --all shows", "aside", 4)
