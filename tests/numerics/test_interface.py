"""The options, the record, and the reproducers."""

import pytest
import torch
from click.testing import CliRunner
from numerics.checked import checking, exit_of
from numerics.test_eager import editing, inputs, replace, squash
from support import index_of, python, record, write

import torchglass
from torchglass.cli import main
from torchglass.numerics import reproducers
from torchglass.recording.options import Options


@pytest.mark.parametrize("given", ["nan,eager", ("eager", "nan"), ["nan", "eager, nan"], {"nan", "eager"}])
def test_the_ways_to_ask_for_both(given):
    assert Options(numerics=given).numerics == ("nan", "eager")


@pytest.mark.parametrize("given", ["inf", ["nan", "inf"], True, ""])
def test_an_unknown_check_is_refused(tmp_path, given):
    with pytest.raises(ValueError, match="numerics must be 'nan' or 'eager', or both, not "):
        torchglass.prepare_debug(tmp_path, numerics=given)


def test_the_command_refuses_one_before_the_program_starts():
    result = CliRunner().invoke(main, ["record", "--numerics", "nan,inf", "absent.py"])
    assert result.exit_code == 2
    assert "--numerics must be 'nan' or 'eager', or both, not 'inf'" in result.output


def test_from_record_to_why_and_to_a_script_that_needs_only_torch(tmp_path):
    source = """
        import torch
        torch.compile(lambda x: (x - 2).sqrt(), backend="eager")(torch.ones(3))
        """
    write(tmp_path / "program.py", source)
    done = record("-o", "dump", "--numerics", "eager", "--numerics=nan", "program.py", cwd=tmp_path)
    assert done.returncode == 0 and "Warning" not in done.stderr
    shown = CliRunner().invoke(main, ["why", str(tmp_path / "dump")]).output
    assert "program.py:2  `sqrt` produced NaN in call 1" in shown
    assert "reproduce_nonfinite_0.py" in shown and "reproduce_nonfinite_0.py" in index_of(tmp_path / "dump")

    write(tmp_path / "hidden/torchglass.py", "raise ImportError")
    again = python("dump/reproduce_nonfinite_0.py", cwd=tmp_path, PYTHONPATH=tmp_path / "hidden")
    assert (again.returncode, again.stdout) == (1, "3 NaN and 0 Inf in 3 elements\n")


def test_a_script_passes_once_its_fault_is_mended(dump):
    with checking(dump, "eager") as outcome:
        torch.compile(squash, backend=editing(replace))(*inputs())
    assert "input_1 = saved['input_1']  # `w`" in outcome.script.read_text()
    outcome.script.write_text(outcome.script.read_text().replace("aten.sigmoid", "aten.tanh"))
    assert exit_of(outcome.script) is None


def saved_size(outcome):
    file = outcome.script.with_suffix(".pt")
    assert all(isinstance(each, torch.Tensor) for each in torch.load(file, weights_only=True).values())
    return file.stat().st_size


def test_a_batch_is_saved_without_its_data_set(dump):
    with checking(dump, "nan") as outcome:
        torch.compile(lambda x: x.log(), backend="eager")(torch.randn(10**5, 4)[500:504].T)
    assert saved_size(outcome) < 4000
    assert exit_of(outcome.script) == 1


def test_over_the_cap_a_birth_is_saved_by_itself(dump, monkeypatch):
    monkeypatch.setattr(reproducers, "LARGEST_INPUTS", 20_000)
    with checking(dump, "nan") as outcome:
        torch.compile(lambda x, w: (x @ w).log(), backend="eager")(torch.randn(2, 100), torch.randn(100, 100))
    assert saved_size(outcome) <= 20_000
    assert exit_of(outcome.script) == 1
    assert any("has only `log`" in detail for detail in outcome.only.details)


def test_over_the_cap_a_mismatch_gets_random_inputs_and_says_so(dump, monkeypatch):
    monkeypatch.setattr(reproducers, "LARGEST_INPUTS", 20_000)
    with checking(dump, "eager") as outcome:
        torch.compile(squash, backend=editing(replace))(torch.randn(2, 100), torch.randn(100, 100).T / 9)
    assert saved_size(outcome) <= 20_000
    assert "Mismatch" in exit_of(outcome.script)
    assert any("random numbers" in detail for detail in outcome.only.details)


def test_a_script_rounds_as_the_program_did(dump):
    torch.set_float32_matmul_precision("high")
    try:
        with checking(dump, "nan") as outcome:
            torch.compile(lambda x: (x @ x).log(), backend="eager")(-torch.eye(2).flip(0).triu())
        torch.set_float32_matmul_precision("highest")
        assert exit_of(outcome.script) == 1
        assert torch.get_float32_matmul_precision() == "high"
    finally:
        torch.set_float32_matmul_precision("highest")
