"""Prints findings for editors and CI, as the option `--format` of `why` and `check` asks."""

from __future__ import annotations

import hashlib
import json
import urllib.parse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

import torchglass
from torchglass.cli.dumps import DEFAULT
from torchglass.diagnosis.findings import Finding, identity, is_alarming, is_harmless
from torchglass.dump.reader import dump_folder
from torchglass.dump.text import one_line
from torchglass.rules import manual

format_option = click.option(
    "--format",
    "form",
    type=click.Choice(["concise", "github", "sarif"]),
    help="Print the findings for an editor (concise), for GitHub Actions (github), or as SARIF 2.1.0 (sarif).",
)
_SARIF_SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"
_IN_MESSAGES = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_IN_PROPERTIES = _IN_MESSAGES | str.maketrans({":": "%3A", ",": "%2C"})


def show_formatted(
    form: str, findings: Sequence[Finding], notes: Sequence[str], verdict: str, dumps: Sequence[str]
) -> None:
    """Print only the findings to standard output, so that it can be piped. The rest goes to standard error.

    `dumps` are the paths that the command was given.
    """
    if form == "sarif":
        click.echo(json.dumps(_sarif(findings, notes, str(dump_folder(dumps[0] if dumps else DEFAULT))), indent=2))
    else:
        for finding in findings:
            click.echo(_concise(finding) if form == "concise" else _annotation(finding))
    for line in (*(f"note: {note}" for note in notes), verdict):
        click.echo(line, err=True)


def _path(file: str) -> Path:
    """Return the path from the working folder, which is the repository in CI, if the file is under it."""
    path = Path(file)
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def _level(finding: Finding) -> str:
    return "error" if is_alarming(finding) else "note" if is_harmless(finding) else "warning"


def _message(finding: Finding) -> str:
    return "\n".join([finding.summary, *finding.details, *([f"fix: {finding.fix}"] if finding.fix else [])])


def _concise(finding: Finding) -> str:
    place = f"{_path(finding.file)}:{finding.line}:{finding.column or 1}" if finding.file else "torchglass"
    return f"{one_line(place, 4096)}: {_level(finding)}: {finding.summary} [{finding.rule}]"


def _annotation(finding: Finding) -> str:
    file = finding.file and _path(finding.file).as_posix()
    properties = {"file": file, "line": finding.line, "col": finding.column, "title": f"torchglass ({finding.rule})"}
    listed = ",".join(f"{name}={str(value).translate(_IN_PROPERTIES)}" for name, value in properties.items() if value)
    level = _level(finding)
    return f"::{'notice' if level == 'note' else level} {listed}::{_message(finding).translate(_IN_MESSAGES)}"


def _sarif(findings: Sequence[Finding], notes: Sequence[str], dump: str) -> dict[str, Any]:
    ids = list(dict.fromkeys(str(finding.rule) for finding in findings))
    described = [
        {
            "id": entry.id,
            "shortDescription": _text(entry.summary),
            "help": _text(f"{entry.summary}\n\n{entry.explanation}") | {"markdown": _text(entry.markdown)["text"]},
        }
        for entry in map(manual.entry, ids)
    ]
    notifications = [{"level": "warning", "message": _text(note)} for note in notes]
    run = {
        "tool": {"driver": {"name": "torchglass", "version": torchglass.__version__, "rules": described}},
        "invocations": [{"executionSuccessful": True, "toolExecutionNotifications": notifications}],
        "columnKind": "unicodeCodePoints",
        "results": [_result(finding, dump) | {"ruleIndex": ids.index(str(finding.rule))} for finding in findings],
    }
    return {"$schema": _SARIF_SCHEMA, "version": "2.1.0", "runs": [run]}


def _result(finding: Finding, dump: str) -> dict[str, Any]:
    # GitHub rejects the whole file if one result has no location.
    if finding.file and finding.line:
        location = _location(finding.file, finding.line, finding.column)
    else:
        location = _location(dump, 1) | {"message": _text("No line of the program is known. This is the record.")}
    return {
        "ruleId": finding.rule,
        "level": _level(finding),
        "message": _text(_message(finding)),
        "locations": [location],
        "relatedLocations": [
            _location(at.file, at.line) | {"id": number, "message": _text(at.note)}
            for number, at in enumerate(finding.related)
        ],
        "partialFingerprints": {"finding/v1": hashlib.sha256(ascii(identity(finding)).encode()).hexdigest()},
    }


def _location(file: str, line: int, column: int | None = None) -> dict[str, Any]:
    path = _path(file)
    uri = path.as_uri() if path.is_absolute() else urllib.parse.quote(path.as_posix(), errors="backslashreplace")
    region = {"startLine": line} | ({"startColumn": column} if column else {})
    return {"physicalLocation": {"artifactLocation": {"uri": uri}, "region": region}}


def _text(text: str) -> dict[str, str]:
    """Make a SARIF message, in which a single brace would be a placeholder and `[a](b)` a link."""
    return {"text": text.strip().replace("{", "{{").replace("}", "}}").replace("](", r"\](")}
