"""`torchglass.profile` gives a verdict in the user's own process, and leaves everything as it was."""

import copy
import functools
import sys

import pytest
import torch
from support import before_torch
from torch import nn

import torchglass
from torchglass.trials import in_process

pytestmark = pytest.mark.skipif(before_torch("2.8"), reason="trials need torch 2.8")


@pytest.fixture(autouse=True)
def short_trials(monkeypatch):
    torch.compiler.reset()
    monkeypatch.setattr(in_process, "_TIMING_SECONDS", 0.05)


def test_a_training_step_leaves_the_model_and_the_files_alone(tmp_path, capsys):
    model, x = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Dropout()), torch.randn(8, 4)
    compiled, optimizer, losses = torch.compile(model, backend="aot_eager"), torch.optim.Adam(model.parameters()), []
    (checkpoint := tmp_path / "model.pt").write_text("days of work")

    def step(x, *, scale):
        (loss := compiled(x).square().mean() * scale).backward()
        optimizer.step()
        losses.append(loss.item())
        torch.save(model.state_dict(), checkpoint)
        print("step")

    before, random = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    verdict = torchglass.profile(step, x, scale=2)
    assert verdict.speedup_low < verdict.speedup < verdict.speedup_high and verdict.compared == 1
    assert capsys.readouterr().out == f"{verdict}\n" and "agree with eager in the 1 call" in str(verdict)
    torch.testing.assert_close((model.state_dict(), torch.get_rng_state()), (before, random), rtol=0, atol=0)
    assert (losses, dict(optimizer.state), model[0].weight.grad) == ([], {}, None)
    assert checkpoint.read_text() == "days of work"


def test_a_lazy_module_stays_lazy_and_a_handler_made_meanwhile_still_prints(capsys):
    model = nn.LazyLinear(2)
    compiled = torch.compile(model, backend="eager")
    keep = functools.cache(lambda: sys.stdout)
    torchglass.profile(lambda x: (keep(), compiled(x))[1], torch.ones(1, 3))
    assert model.has_uninitialized_params() and model(torch.ones(1, 5)).shape == (1, 2)
    print("still here", file=keep())
    assert capsys.readouterr().out.endswith("still here\n")


def test_a_wrong_result_is_a_finding():
    wrong = torch.compile(lambda x: x.sin(), backend=lambda graph, inputs: lambda x: graph(-x))
    verdict = torchglass.profile(wrong, torch.ones(2))
    assert verdict.findings[0].kind == "mismatch" and "agree" not in str(verdict)


def test_nothing_is_taken_from_an_iterator():
    batches = iter([torch.ones(2)])
    verdict = torchglass.profile(torch.compile(lambda: next(batches) * 2, backend="eager"))
    assert (verdict.compared, verdict.speedup, len(list(batches))) == (0, None, 1) and "batches" in str(verdict)


def test_bad_input_is_named():
    with pytest.raises(TypeError, match="not a Tensor"):
        torchglass.profile(torch.ones(2))
    with pytest.raises(ValueError, match=r"without the compiler too: RuntimeError: (addmm: )?mat1 and mat2"):
        torchglass.profile(nn.Linear(4, 4), torch.ones(1, 3))


@pytest.mark.slow
def test_a_model_that_is_not_compiled_yet_is_checked_with_eagers_random_numbers():
    verdict = torchglass.profile(nn.Sequential(nn.Linear(16, 16), nn.Dropout()), torch.randn(32, 16))
    assert verdict.compared == 1 and "fallback_random=True for the comparison" in str(verdict)
    assert "mismatch" not in [each.kind for each in verdict.findings]
