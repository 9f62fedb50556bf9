"""`torchglass why`."""

from __future__ import annotations

import dataclasses
import json
import linecache
import os

import click

from torchglass.cli import terminal
from torchglass.cli.dumps import dumps_argument, opened
from torchglass.diagnosis.findings import Diagnosis, Finding, as_json, is_cold_cache
from torchglass.diagnosis.run import diagnose
from torchglass.diagnosis.timing import duration

FORMAT = 1
_SHOWN = 8


@click.command()
@dumps_argument
@click.option("--json", "in_json", is_flag=True, help="Print every finding as JSON.")
@click.option("--all", "everything", is_flag=True, help=f"Print every finding, and not only the first {_SHOWN}.")
def why(dumps: tuple[str, ...], in_json: bool, everything: bool) -> None:
    """Explain recompiles, graph breaks and slow compiles.

    Each finding starts at the line of yours to change, and the costliest comes first. DUMP is a dump, a TORCH_TRACE
    log, or a folder of either; by default, torchglass_dump. Several are read as one run.
    """
    with opened(dumps) as processes:
        diagnosis = diagnose(processes)
    if in_json:
        print(json.dumps({"format": FORMAT, "findings": list(map(as_json, diagnosis.findings))}, indent=2))
        for note in diagnosis.notes:
            click.echo(f"note: {note}", err=True)
        return
    if everything or not all(map(is_cold_cache, diagnosis.findings)):
        shown = diagnosis.findings[: None if everything else _SHOWN]
        terminal.show_findings(map(_quoting, shown))
        more = len(diagnosis.findings) - len(shown)
        terminal.say(diagnosis.verdict + _by_phase(diagnosis) + (f" --all shows {more} more." if more else ""))
    else:
        terminal.say(diagnosis.verdict + _by_phase(diagnosis))
    terminal.show_notes(diagnosis.notes)


def _by_phase(diagnosis: Diagnosis) -> str:
    total = sum(diagnosis.phases.values())
    phases = sorted(diagnosis.phases.items(), key=lambda phase: -phase[1])
    parts = [f"{name} {duration(seconds)}" for name, seconds in phases if seconds >= max(0.005, total / 50)]
    return f" By phase: {', '.join(parts)}." if parts else ""


def _quoting(finding: Finding) -> Finding:
    """An old log quotes no line. The file here may have changed since, so the line is marked."""
    file, line = finding.file or "", finding.line or 0
    if finding.code or not (file.endswith(".py") and os.path.isfile(file)):
        return finding
    code = linecache.getline(file, line).strip()
    return dataclasses.replace(finding, code=f"{code}  # as the file is now") if code else finding
