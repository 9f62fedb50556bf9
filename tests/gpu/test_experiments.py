"""`profile`, `fix` and `tune` on a GPU, with dropout, in each precision, with and without CUDA graphs."""

import json

import pytest
import torch
from diagnosis.programs import command
from support import python, write

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

TRAIN = """
import torch
from torch import nn

torch.manual_seed(0)
torch.set_float32_matmul_precision({matmul!r})

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.look, self.mix = nn.Conv2d(16, 64, 3, padding=1), nn.Linear(64, 2048)

    def forward(self, x):
        {check}
        x = nn.functional.dropout(self.look(x).relu(), 0.1)
        return self.mix(x).square().mean()

model = Net().to({device!r})
optimizer = torch.optim.AdamW(model.parameters())
model.compile(mode={mode!r})
for step in range(12):
    optimizer.zero_grad()
    with torch.autocast("cuda", torch.bfloat16, enabled={is_bfloat16}):
        loss = model(torch.randn(8, 16, 64, 64, device={device!r}))
    loss.backward()
    optimizer.step()
print(step)
"""
SETTINGS = {
    "float32": {},
    "TF32": {"matmul": "high"},
    "bfloat16": {"is_bfloat16": True},
    "CUDA graphs": {"mode": "reduce-overhead"},
}
each_setting = pytest.mark.parametrize("setting", SETTINGS)


def run(folder, *arguments, setting="float32", **changes):
    plain = {"matmul": "highest", "is_bfloat16": False, "mode": None, "check": "pass", "device": "cuda"}
    write(folder / "train.py", TRAIN.format(**plain | SETTINGS[setting] | changes))
    return python("-m", "torchglass", *arguments, "train.py", cwd=folder)


def measurements(folder):
    return json.loads(command("why", "--json", folder / "torchglass_dump").stdout)


@each_setting
def test_profile_agrees_with_eager_and_times_the_lines(tmp_path, setting):
    result = run(tmp_path, "profile", setting=setting)
    assert "Results agree with eager" in result.stdout and "on the GPU" in result.stdout, result.stderr
    found = measurements(tmp_path)
    assert found["functions"][0]["speedup"] > 0
    assert setting == "CUDA graphs" or {each["line"] for each in found["lines"]} == {14, 15}


def test_a_program_on_the_cpu_is_profiled_as_one(tmp_path):
    result = run(tmp_path, "profile", device="cpu")
    assert "on the GPU" not in result.stdout and measurements(tmp_path)["lines"], result.stderr


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_the_second_gpu_is_timed(tmp_path):
    assert "on the GPU" in run(tmp_path, "profile", device="cuda:1").stdout and measurements(tmp_path)["lines"]


@each_setting
def test_fix_keeps_a_check_that_made_up_inputs_would_fail(tmp_path, setting):
    check = "if x.isnan().any(): raise ValueError('NaN')"
    result = run(tmp_path, "fix", "--unsafe", "--json", setting=setting, check=check)
    found = json.loads(result.stdout)
    assert "torch._check" in found["patch"] and found["after"]["breaks"] == 0, result.stderr


@each_setting
def test_tune_rules_out_no_row_for_its_results(tmp_path, setting):
    result = run(tmp_path, "tune", "--unsafe", "--json", "--steps", "100000", "--minutes", "3", setting=setting)
    rows = json.loads(result.stdout)["candidates"]
    assert not [each for each in rows if "differs" in (each["ruled_out"] or "")], result.stderr
    assert any(each["compared"] and each["peak_bytes"] for each in rows)


def test_profile_stays_out_of_the_programs_own_capture(tmp_path):
    write(
        tmp_path / "train.py",
        """
        import torch
        double, x = torch.compile(lambda x: x * 2), torch.ones(4, device="cuda")
        double(x)
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            y = double(x)
        graph.replay()
        print(y.sum().item())
        """,
    )
    result = python("-m", "torchglass", "profile", "train.py", cwd=tmp_path)
    assert result.returncode == 0 and result.stdout.startswith("8.0"), result.stderr
