"""Findings for editors and CI, and the comment that accepts one."""

import json
import urllib.parse

import pytest
from diagnosis.programs import command, record_program
from report.reports import write_log

PROGRAM = """
def f(x, s):
    x = x + 1
    print("100%"){comment}
    return x * len(s)
f = compile(f)
for s in ("{{a}}", "[b](c)%0A"): f(x, s)
"""


@pytest.fixture
def recorded(tmp_path, monkeypatch, limits_named):
    monkeypatch.chdir(tmp_path)
    return lambda comment="": record_program(tmp_path, PROGRAM.format(comment=comment), "a, b.py").path


def test_each_format_names_the_line_and_keeps_text_as_text(recorded):
    dump = recorded()
    concise = command("why", "--format", "concise", dump)
    assert sorted(line.split(": ")[:2] for line in concise.stdout.splitlines()) == [
        ["a, b.py:4:5", "warning"],
        ["a, b.py:5:20", "warning"],
    ]
    assert concise.stderr.startswith("2 findings")

    annotations = command("why", "--format", "github", dump).stdout.splitlines()
    assert len(annotations) == 2
    (changed,) = [line for line in annotations if "line=5" in line]
    assert changed.startswith("::warning file=a%2C b.py,line=5,col=20,title=torchglass (value-changes)::")
    assert "'[b](c)%250A'" in changed
    assert "%0Afix: " in changed

    log = json.loads(command("why", "--format", "sarif", dump).stdout)
    (run,) = log["runs"]
    assert log["version"] == "2.1.0"
    for result in run["results"]:
        assert run["tool"]["driver"]["rules"][result["ruleIndex"]]["id"] == result["ruleId"]
    (result,) = [result for result in run["results"] if result["ruleId"] == "value-changes"]
    assert result["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": urllib.parse.quote("a, b.py")},
        "region": {"startLine": 5, "startColumn": 20},
    }
    assert r"'{{a}}' to '[b\](c)%0A'" in result["message"]["text"]
    assert [at["physicalLocation"]["region"]["startLine"] for at in result["relatedLocations"]] == [7]

    checked = command("check", "--format", "concise", "--max-graph-breaks", "0", dump)
    assert (checked.exit_code, checked.stdout.count("\n")) == (1, 1)
    assert checked.stderr.startswith("failed: 1 graph break")
    assert command("why", "--json", "--format", "sarif", dump).exit_code == 2


def test_a_comment_accepts_the_finding_of_the_rule_that_it_names(recorded, tmp_path):
    dump = recorded("  # torchglass: ignore[tensor-item, print-call]")
    (tmp_path / "a, b.py").unlink()
    checked = command("check", "--max-graph-breaks", "0", dump)
    assert checked.exit_code == 0
    assert "Ignored, as the comment at a, b.py:4 asks: print-call." in checked.output
    assert "1 finding, apart from 1 ignored" in command("why", dump).output


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
def test_a_comment_that_is_added_later_needs_no_new_recording(recorded, tmp_path, line_end):
    dump, file = recorded(), tmp_path / "a, b.py"
    text = b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", line_end)

    def checked(line):
        file.write_bytes(text.replace(b'print("100%")', line))
        return command("check", "--max-graph-breaks", "0", dump)

    assert checked(b'print("100%")\t# torchglass: ignore[print-call]').exit_code == 0
    assert checked(b'print("100%")  # torchglass: ignore[tensor-item]').exit_code == 1
    assert checked(b'print("other")  # torchglass: ignore[print-call]').exit_code == 1
    for wrong in (b"ignore", b"ignore[prnt-call]"):
        refused = checked(b'print("100%")  # torchglass: ' + wrong)
        assert (refused.exit_code, "write `# torchglass: ignore[print-call]`" in refused.output) == (1, True)


def test_a_finding_with_no_line_has_a_location_in_sarif(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    failure = {"fail_type": "<class 'RuntimeError'>", "fail_reason": "no"}
    write_log(tmp_path / "trace.log", ({"dynamo_start": {"stack": []}},), ({"compilation_metrics": failure},))
    assert command("why", "--format", "concise", "trace.log").stdout.startswith("torchglass: error")
    for name in ("why", "check"):
        (result,) = json.loads(command(name, "--format", "sarif", "trace.log").stdout)["runs"][0]["results"]
        (location,) = result["locations"]
        assert location["physicalLocation"] == {"artifactLocation": {"uri": "trace.log"}, "region": {"startLine": 1}}
