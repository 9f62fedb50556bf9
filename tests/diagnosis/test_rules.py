"""Each rule's example is its test, and its docstring is its documentation."""

import re
from pathlib import Path

import pytest
from diagnosis.examples import RUNNABLE, run_example
from diagnosis.programs import command

from torchglass import rules
from torchglass.diagnosis.findings import is_harmless
from torchglass.rules import manual


@pytest.mark.slow
@pytest.mark.parametrize("entry", RUNNABLE)
def test_an_example_has_its_finding_and_the_fix_removes_it(entry, tmp_path):
    before, findings = run_example(entry, tmp_path / "before", entry.program(fixed=False))
    lines = entry.program(fixed=False).splitlines()
    marked = [(entry.id, number) for number, line in enumerate(lines, 1) if line.endswith(manual.MARK)]
    assert marked
    assert sorted({(each.rule, each.line) for each in findings if each.rule == entry.id}) == marked, before.stderr
    for finding in findings:
        assert not re.search(r"\b[LG]\[|___", " ".join([finding.summary, finding.fix, *finding.details]))

    after, findings = run_example(entry, tmp_path / "after", entry.program(fixed=True))
    assert after.returncode == 0, after.stderr
    assert [each.summary for each in findings if each.rule == entry.id or not is_harmless(each)] == []
    assert list((tmp_path / "after").rglob("*Captured_Graph*"))
    if before.returncode == 0 and entry.kind not in ("nonfinite", "mismatch") and "profile" not in entry.command:
        assert after.stdout == before.stdout != ""


def test_every_rule_has_an_example_and_a_lookalike():
    for entry in manual.entries():
        assert manual.MARK in entry.example and entry.lookalikes, entry.id
        for program in (entry.program(fixed=False), entry.program(fixed=True), *entry.lookalike_programs()):
            compile(program, entry.id, "exec")


def test_every_file_of_a_rule_is_in_the_list():
    files = {
        path.stem.replace("_", "-")
        for path in Path(rules.__file__).parent.glob("*/[!_]*.py")
        if "\ndef advise(" in path.read_text(encoding="utf-8")
    }
    assert sorted(files) == sorted(rules.kinds_by_id())


def test_the_page_of_rules_is_made_from_the_files():
    page = Path(__file__).parents[2] / "docs" / "rules.md"
    assert page.read_text(encoding="utf-8") == manual.page() + "\n", "run `make rules`"


def test_explain_prints_a_rule_with_its_example():
    shown = command("explain", "[nonfinite-result]").output
    assert shown.startswith("nonfinite-result  (nonfinite)\n")
    assert "torchglass record --numerics nan example.py" in shown
    assert all(f"    {line}\n" in shown for line in manual.entry("nonfinite-result").example.splitlines() if line)


def test_explain_lists_the_rules_and_knows_a_typo():
    assert all(f"  {id}  " in command("explain").output for id in rules.kinds_by_id())
    assert "print-call" not in command("explain", "recompile").output
    wrong = command("explain", "tensor-brunch")
    assert (wrong.exit_code, "Did you mean 'tensor-branch'?" in wrong.output) == (2, True)
