"""Each rule's example is its test, and its docstring is its documentation."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from diagnosis.programs import command
from support import PATIENCE, before_torch, run_script, write

import torchglass
from torchglass import rules
from torchglass.diagnosis.findings import is_harmless
from torchglass.rules import manual

RECORDER = """
import runpy, sys, torchglass
with torchglass.prepare_debug("torchglass_dump", numerics=sys.argv[1:]):
    runpy.run_path("example.py", run_name="__main__")
"""
"""What `record` does, for a forked process that has imported PyTorch already."""


def checks_of(entry):
    """Return the numerics checks that a command asks for, or None if it is more than a recording."""
    match = re.fullmatch(r"torchglass record((?: --numerics \w+)*) example\.py", entry.command)
    return match and match[1].split()[1::2]


def run_example(entry, folder, fixed):
    write(folder / "example.py", entry.program(fixed))
    if (checks := checks_of(entry)) is not None:
        result = run_script(write(folder / "recorder.py", RECORDER), *checks, cwd=folder)
    else:
        line = f"PATH={shlex.quote(str(Path(sys.executable).parent))}:$PATH; {entry.command}"
        result = subprocess.run(line, shell=True, cwd=folder, capture_output=True, text=True, timeout=PATIENCE)
    return result, torchglass.load(folder / "torchglass_dump").findings


def as_parameter(entry):
    is_slow = checks_of(entry) is None or "transformers" in entry.example or "backend=" not in entry.example
    return pytest.param(entry, id=entry.id, marks=[pytest.mark.slow] if is_slow else [])


@pytest.mark.parametrize("entry", [as_parameter(entry) for entry in manual.entries() if entry.example])
def test_an_example_has_its_finding_and_the_fix_removes_it(entry, tmp_path):
    if before_torch("2.8"):
        pytest.skip("this PyTorch gives no reasons for breaks and recompiles")
    if "torch.jit.script(" in entry.example and not before_torch("2.16"):
        pytest.skip("this PyTorch has no TorchScript")
    if "transformers" in entry.example:
        pytest.importorskip("transformers")
    before, findings = run_example(entry, tmp_path / "before", fixed=False)
    lines = entry.program(fixed=False).splitlines()
    marked = [(entry.id, number) for number, line in enumerate(lines, 1) if line.endswith(manual.MARK)]
    assert marked
    assert sorted({(each.rule, each.line) for each in findings if each.rule == entry.id}) == marked, before.stderr
    for finding in findings:
        assert not re.search(r"\b[LG]\[|___", " ".join([finding.summary, finding.fix, *finding.details]))

    after, findings = run_example(entry, tmp_path / "after", fixed=True)
    assert after.returncode == 0, after.stderr
    assert [each.summary for each in findings if each.rule == entry.id or not is_harmless(each)] == []
    assert list((tmp_path / "after").rglob("*Captured_Graph*"))
    if before.returncode == 0 and entry.kind not in ("nonfinite", "mismatch") and "profile" not in entry.command:
        assert after.stdout == before.stdout != ""


def test_every_file_of_a_rule_is_in_the_list():
    files = {path.stem.replace("_", "-") for path in Path(rules.__file__).parent.glob("[!_]*.py")}
    assert sorted(files) == sorted(rules.IDS)


def test_the_page_of_rules_is_made_from_the_files():
    page = Path(__file__).parents[2] / "docs" / "rules.md"
    assert page.read_text(encoding="utf-8") == manual.page() + "\n", "run `make rules`"


def test_explain_prints_a_rule_with_its_example():
    shown = command("explain", "[nonfinite-result]").output
    assert shown.startswith("nonfinite-result  (nonfinite)\n")
    assert "torchglass record --numerics nan example.py" in shown
    assert all(f"    {line}\n" in shown for line in manual.entry("nonfinite-result").example.splitlines() if line)


def test_explain_lists_the_rules_and_knows_a_typo():
    assert all(f"  {id}  " in command("explain").output for id in rules.IDS)
    assert "print-call" not in command("explain", "recompile").output
    wrong = command("explain", "tensor-brunch")
    assert (wrong.exit_code, "Did you mean 'tensor-branch'?" in wrong.output) == (2, True)
