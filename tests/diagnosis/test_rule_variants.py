"""A rule goes by facts and by structure: other names change nothing, and a program that only resembles it does."""

import ast
import dataclasses
import re
import time

import pytest
from diagnosis.examples import RUNNABLE, checks_of, run_example
from diagnosis.renaming import renamed

from torchglass.diagnosis.findings import edits_of
from torchglass.fixing.files import Files
from torchglass.fixing.program import Evidence
from torchglass.fixing.proposals import Proposer, Trial
from torchglass.rules import manual
from torchglass.trials.runs import Ending, Outcome


def test_renaming_leaves_no_name_of_the_programs_own():
    source = (
        "import torch.nn\nfrom a import b\nclass C:\n    def f(self, x):\n        return torch.sin(b(x))\ny = C()\n"
    )
    names = {node.id for node in ast.walk(ast.parse(renamed(source))) if isinstance(node, ast.Name)}
    assert len(names) == 5 and all(re.fullmatch(r"v\d", name) for name in names) and "self" not in renamed(source)


@pytest.mark.slow
@pytest.mark.parametrize("entry", RUNNABLE)
def test_an_example_has_its_rule_under_any_names(entry, tmp_path):
    program = renamed(entry.program(fixed=False))
    result, findings = run_example(entry, tmp_path, program)
    marked = [number for number, line in enumerate(program.splitlines(), 1) if line.endswith(manual.MARK)]
    assert sorted({each.line for each in findings if each.rule == entry.id}) == marked, program + result.stderr


@pytest.mark.slow
@pytest.mark.parametrize("entry", RUNNABLE)
def test_a_lookalike_does_not_have_the_rule(entry, tmp_path):
    for number, program in enumerate(entry.lookalike_programs()):
        result, findings = run_example(entry, tmp_path / str(number), program)
        assert not re.search(r"(?m)^(NameError|AttributeError|TypeError)", result.stderr) or findings, result.stderr
        assert entry.id not in [each.rule for each in findings], program


@pytest.mark.parametrize(
    "id",
    [
        "tensor-item",
        "tensor-branch",
        "tensor-assert",
        "print-call",
        "size-changes",
        "value-changes",
        "optimizer-setting",
    ],
)
def test_edits_do_not_depend_on_how_a_finding_is_worded(id, tmp_path):
    entry = manual.entry(id)
    assert checks_of(entry) == []
    run_example(entry, tmp_path, entry.program(fixed=False))

    def proposed(reword):
        outcome = Outcome(tmp_path / "torchglass_dump", Ending(0, 0))
        outcome.diagnosis.findings[:] = map(reword, outcome.diagnosis.findings)
        proposals = Proposer(Files(time.time()), unsafe=True).proposals(Trial((), {}, Evidence(outcome)))
        return [each.edit for each in proposals], outcome.diagnosis.findings

    edits, findings = proposed(lambda each: each)
    assert edits and edits == proposed(lambda each: dataclasses.replace(each, summary="?", fix="?", details=[]))[0]
    assert any(edits_of(each).found[0].in_words in each.fix for each in findings if each.rule == id)
