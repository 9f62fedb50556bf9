"""`profile`, `fix` and `tune` on a GPU, with dropout, in each precision, with and without CUDA graphs."""

import json
import re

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


def run_on(folder, source, *arguments):
    write(folder / "train.py", source)
    return python("-m", "torchglass", *arguments, "train.py", cwd=folder)


def run(folder, *arguments, setting="float32", **changes):
    plain = {"matmul": "highest", "is_bfloat16": False, "mode": None, "check": "pass", "device": "cuda"}
    return run_on(folder, TRAIN.format(**plain | SETTINGS[setting] | changes), *arguments)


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


def test_time_on_the_gpu_is_not_taken_for_pythons(tmp_path):
    source = """
        import torch
        step, x = torch.compile(lambda x: (x @ x).sin() @ x), torch.randn(4096, 4096, device="cuda")
        for _ in range(20):
            step(x)
        """
    result = run_on(tmp_path, source, "profile")
    share = re.search(r"(?<!between )graphs (\d+)%", " ".join(result.stdout.split()))
    assert share and int(share[1]) > 80, result.stdout + result.stderr


def test_a_check_that_fix_has_rewritten_still_fails(tmp_path):
    source = """
        import sys, torch

        @torch.compile
        def root(x):
            if (x < 0).any():
                raise ValueError("a value is negative")
            return x.sqrt()

        print(root(torch.full((4,), -1.0 if "negative" in sys.argv else 1.0, device="cuda")).sum().item())
        """
    result = run_on(tmp_path, source, "fix", "--unsafe", "--apply")
    assert "raise ValueError" not in (tmp_path / "train.py").read_text(), result.stderr
    assert python("train.py", cwd=tmp_path).stdout == "4.0\n"
    assert python("train.py", "negative", cwd=tmp_path).returncode != 0


def test_no_patch_turns_cuda_graphs_off(tmp_path):
    source = """
        import torch
        from torch._dynamo.utils import counters

        @torch.compile(mode="reduce-overhead", dynamic=False)
        def limited(x, limit):
            return x.clamp(max=limit)

        for step in range(6):
            limited(torch.ones(2, device="cuda"), 0.1 * step + 0.1)
        print(counters["inductor"]["cudagraph_skips"])
        """
    result = run_on(tmp_path, source, "fix", "--unsafe", "--apply")
    assert "pass limit as a tensor" in " ".join(result.stderr.split()), result.stderr
    assert python("train.py", cwd=tmp_path).stdout == "0\n"


def test_a_setting_reaches_the_thread_that_compiles(tmp_path):
    source = """
        from concurrent.futures import ThreadPoolExecutor
        import torch
        from torch._dynamo.utils import counters

        @torch.compile
        def scaled(x):
            return x.sin() * x.max().item()

        def work():
            return scaled(torch.ones(4, device="cuda"))

        with ThreadPoolExecutor() as pool:
            pool.submit(work).result()
        print(len(counters["graph_break"]))
        """
    result = run_on(tmp_path, source, "fix", "--unsafe", "--apply")
    assert python("train.py", cwd=tmp_path).stdout == "0\n", result.stderr


def test_flex_attention_is_named_as_no_fair_baseline(tmp_path):
    source = """
        import torch
        from torch.nn.attention.flex_attention import flex_attention
        attend, x = torch.compile(flex_attention), torch.randn(2, 4, 256, 64, device="cuda")
        for _ in range(8):
            attend(x, x, x)
        """
    result = run_on(tmp_path, source, "profile")
    assert "eager runs flex attention unfused" in " ".join(result.stdout.split()), result.stderr


def test_the_eager_side_has_no_compiled_backward():
    from torchglass.trials import surroundings  # It needs torch 2.8, and this file is collected on every release.

    graphs, x = [], torch.ones(2, device="cuda", requires_grad=True)
    with torch._dynamo.compiled_autograd._enable(lambda graph: graphs.append(graph) or graph):
        with surroundings.compiler_off():  # Outside compiled autograd, a GPU's backward has a thread of its own.
            x.sin().sum().backward()
        assert not graphs and x.grad is not None
