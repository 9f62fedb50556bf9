"""The example that no page runs, because it downloads a model."""

import pytest
from support import EXAMPLES, index_of, python, record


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
