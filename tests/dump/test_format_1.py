"""format_1/ is a dump as the first release wrote it. Every later one must open it whole, so it is never regenerated."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner

import torchglass
from torchglass.cli import main
from torchglass.dump import codec
from torchglass.dump.discovery import processes_in
from torchglass.dump.reader import Record

DUMP = Path(__file__).with_name("format_1")
FINDINGS = [
    ("nonfinite", "loss", 13),
    ("mismatch", "<lambda>", 23),
    ("recompile", "loss", 11),
    ("graph_break", "loss", 11),
    ("cache_miss", "gate", 4),
]
FIELDS = {"kind", "function", "file", "line", "summary", "fix", "count", "seconds", "ranks", "code", "details"}

pytestmark = pytest.mark.filterwarnings("error")


def command(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    return result.exit_code, result.output


def test_every_event_and_every_graph_is_read():
    for line, event in zip((DUMP / "events.jsonl").read_bytes().splitlines(), Record(DUMP), strict=True):
        assert json.loads(line).items() <= json.loads(codec.encode(event)).items()
    (process,) = processes_in(DUMP)
    files = {each.file for compile in process.history().all_compiles for each in compile.artifacts}
    assert files == {path.name for path in DUMP.glob("__compiled_fn_*")}
    assert all(map(process.text, files))


def test_its_findings_in_python_and_in_json():
    findings = torchglass.load(DUMP).findings
    assert [(each.kind, each.function, each.line) for each in findings] == FINDINGS
    assert {each.file for each in findings} == {"/srv/demo/train.py"}
    printed = json.loads(command("why", "--json", DUMP)[1])
    assert printed["format"] == 1
    for finding, fields in zip(findings, printed["findings"], strict=True):
        assert {name: fields[name] for name in FIELDS} == {name: getattr(finding, name) for name in FIELDS}


def test_the_other_commands_read_it(tmp_path):
    assert command("diff", DUMP, DUMP)[0] == 0
    assert [command("check", DUMP, "--max-recompiles", limit)[0] for limit in (0, 1)] == [1, 0]
    status, said = command("report", DUMP, "-o", tmp_path / "report.html")
    assert status == 0 and "4 findings: 6 frames" in said
