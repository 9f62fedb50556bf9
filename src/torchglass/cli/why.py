"""`torchglass why`."""

from __future__ import annotations

import dataclasses
import json

import click

from torchglass.cli import terminal
from torchglass.cli.dumps import dumps_argument, opened
from torchglass.cli.formats import format_option, show_formatted
from torchglass.diagnosis import layout
from torchglass.diagnosis.findings import Finding, as_json, is_cold_cache, is_normal
from torchglass.diagnosis.run import Diagnosis, diagnose
from torchglass.dump.source_files import line_in, source_on_disk
from torchglass.dump.text import duration

FORMAT = 1
_SHOWN = 8


@click.command()
@dumps_argument
@click.option("--json", "in_json", is_flag=True, help="Print every finding as JSON.")
@click.option("--all", "everything", is_flag=True, help=f"Print every finding, and not only the first {_SHOWN}.")
@format_option
def why(dumps: tuple[str, ...], in_json: bool, everything: bool, form: str | None) -> None:
    """Explain recompiles, graph breaks and slow compiles.

    Each finding names the line of your code to change, and the most serious finding comes first.

    DUMP is a dump that `torchglass record` wrote, a TORCH_TRACE log, or a folder of them. The default is
    torchglass_dump. If you name several, they are read as one run.
    """
    if in_json and form:
        raise click.UsageError("give either --json or --format.")
    with opened(dumps) as processes:
        diagnosis = diagnose(processes)
    if in_json:
        print(
            json.dumps(
                {"format": FORMAT, "findings": list(map(as_json, diagnosis.findings)), **diagnosis.run_time.as_json()},
                indent=2,
            )
        )
        for note in diagnosis.notes:
            click.echo(f"note: {note}", err=True)
        return
    findings = [finding for finding in diagnosis.findings if everything or not is_cold_cache(finding)]
    if form:
        show_formatted(form, findings, diagnosis.notes, diagnosis.verdict, dumps)
        return
    shown = findings if everything else findings[:_SHOWN]
    brief = [finding for finding in shown if is_normal(finding) and not everything]
    terminal.show_findings(_quoting(finding) for finding in shown if finding not in brief)
    for finding in brief:
        terminal.show(layout.headline(finding))
    if brief:
        print()
    terminal.show_run_time(diagnosis.run_time)
    more = len(findings) - len(shown)
    terminal.say(diagnosis.verdict + _by_phase(diagnosis) + (f" --all shows {more} more." if more else ""))
    hints = [detail for each in diagnosis.findings if each not in findings for detail in each.details]
    terminal.show_notes([*(f"{hint}." for hint in hints), *diagnosis.notes])


def _by_phase(diagnosis: Diagnosis) -> str:
    total = sum(diagnosis.phases.values())
    phases = sorted(diagnosis.phases.items(), key=lambda phase: -phase[1])
    parts = [f"{name} {duration(seconds)}" for name, seconds in phases if seconds >= max(0.005, total / 50)]
    return f" By phase: {', '.join(parts)}." if parts else ""


def _quoting(finding: Finding) -> Finding:
    """Quote the line from the disk where an old log does not. The file may have changed since, so that is marked."""
    code = "" if finding.code else line_in(source_on_disk(finding.file or ""), finding.line or 0).strip()
    return dataclasses.replace(finding, code=f"{code}  # as the file is now") if code else finding
