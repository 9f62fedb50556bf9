"""The examples that no page runs, because they download a model."""

import re
import shutil
import subprocess

import pytest
from docs.pages import ROOT
from support import EXAMPLES, PATIENCE, index_of, python, record

WALKTHROUGH = (ROOT / "docs/walkthrough.md").read_text(encoding="utf-8")


@pytest.mark.slow
def test_a_pretrained_model_generates_the_same_text(tmp_path):
    arguments = [EXAMPLES / "generate_text.py", "--backend=eager"]
    alone = python(*arguments, cwd=tmp_path)
    if "couldn't connect to" in alone.stderr:
        pytest.skip("the model cannot be downloaded")
    watched = record("--run-source", *arguments, cwd=tmp_path)
    assert alone.stdout.startswith("The best way to understand a compiler is to")
    assert watched.stdout == alone.stdout
    assert "recorded 3 compiled frames of 1 function, all verified" in watched.stderr
    assert "## `GPT2LMHeadModel.forward`" in index_of(tmp_path / "torchglass_dump")


def test_the_patch_in_the_walkthrough_applies_to_its_script(tmp_path):
    shutil.copy(EXAMPLES / "classify.py", tmp_path)
    [patch] = re.findall(r"^--- a/classify.py\n.*?(?=^torchglass:)", WALKTHROUGH, re.MULTILINE | re.DOTALL)
    subprocess.run(["git", "apply"], input=patch, text=True, cwd=tmp_path, check=True, timeout=PATIENCE)
    assert ".compile(" in (tmp_path / "classify.py").read_text()


@pytest.mark.slow
def test_the_script_of_the_walkthrough_gives_the_result_that_it_shows(tmp_path):
    done = python(EXAMPLES / "classify.py", cwd=tmp_path)
    if "couldn't connect to" in done.stderr:
        pytest.skip("the model cannot be downloaded")
    printed, before, after = map(float, re.findall(r"mean confidence: (\S+)", done.stdout + WALKTHROUGH))
    assert before == after == pytest.approx(printed, abs=1e-3)
