"""Prints findings: coloured and wrapped on a terminal, plain when piped. Text is never read as markup."""

from __future__ import annotations

import sys
from collections.abc import Iterable

from torchglass.diagnosis import layout, run_time_text
from torchglass.diagnosis.findings import Finding
from torchglass.dump.run_time import RunTime

_STYLES = {
    "place": "bold cyan",
    "summary": "bold",
    "alarm": "bold red",
    "aside": "dim",
    "code": "yellow",
    "label": "bold green",
    "added": "green",
    "removed": "red",
}
_WIDEST = 120


def show(line: layout.Line, indent: int = 0) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    line = [(text.encode(encoding, "backslashreplace").decode(encoding), role) for text, role in line]
    if not sys.stdout.isatty():
        print(" " * indent + layout.plain(line))
        return
    # Not at the top: rich takes longer to import than a small dump takes to read.
    from rich.console import Console
    from rich.text import Text

    console = Console()
    text = Text.assemble(*((part, _STYLES.get(role, "")) for part, role in line))
    hanging = indent + 2 if indent else 2
    for number, row in enumerate(text.wrap(console, max(20, min(console.width, _WIDEST) - hanging))):
        row.rstrip()
        console.print(Text(" " * (hanging if number else indent)) + row, soft_wrap=True)


def say(text: str, role: str = "", indent: int = 0) -> None:
    show([(text, role)], indent)


def show_findings(findings: Iterable[Finding]) -> None:
    for finding in findings:
        for indent, line in layout.lines(finding):
            show(line, indent)
        print()


def show_notes(notes: Iterable[str]) -> None:
    for note in notes:
        say(f"note: {note}", "aside")


def show_run_time(run: RunTime) -> None:
    for indent, line in run_time_text.screen(run) if run.functions else ():
        show(line, indent)
