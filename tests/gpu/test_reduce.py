"""`reduce` on a GPU: what differs there by design is no fault, and a real one is reduced."""

import pytest
import torch
from support import before_torch, python, write

pytestmark = pytest.mark.skipif(
    not torch.cuda.is_available() or before_torch("2.8"), reason="needs a GPU and torch 2.8"
)

MODEL = """
import torch
from torch import nn
{setting}
model = nn.Sequential(nn.Conv1d(16, 32, 3), nn.GELU(), {layer}, nn.Flatten(), nn.Linear(32 * 30, 64)).cuda()
step = torch.compile(model, mode={mode!r})
for _ in range(3):
    with torch.autocast("cuda", torch.bfloat16, enabled={is_bfloat16}):
        loss = step(torch.randn(64, 16, 32, device="cuda")).float().square().mean()
    loss.backward()
    model.zero_grad()
"""
USUAL = {"setting": "", "layer": "nn.Identity()", "mode": None, "is_bfloat16": False}
CASES = {
    "dropout": {"layer": "nn.Dropout(0.3)"},
    "bfloat16": {"is_bfloat16": True},
    "TF32": {"setting": "torch.set_float32_matmul_precision('high')"},
    "CUDA graphs": {"mode": "reduce-overhead"},
}


def reduce(folder, program):
    write(folder / "train.py", program)
    return python("-m", "torchglass", "reduce", "--minutes", "4", "train.py", cwd=folder)


@pytest.mark.parametrize("case", CASES)
def test_a_right_model_has_no_fault(tmp_path, case):
    result = reduce(tmp_path, MODEL.format(**USUAL | CASES[case]))
    assert "nothing fails" in result.stderr and "not checked" not in result.stderr, result.stderr


def test_a_fault_behind_dropout_in_bfloat16_is_reduced(tmp_path):
    program = """
        import torch
        def faulty(graph, inputs):
            for node in graph.graph.find_nodes(op="call_method", target="asinh"):
                node.target = "neg"
            graph.recompile()
            return graph.forward
        step = torch.compile(lambda x: torch.dropout(x @ x, 0.3, True).asinh() + 1, backend=faulty)
        step(torch.randn(8, 8, device="cuda", dtype=torch.bfloat16))
        """
    result = reduce(tmp_path, program)
    assert "wrote reduced.py: 1 operation of 4" in result.stderr, result.stderr
    assert 'dtype=torch.bfloat16, device="cuda"' in (tmp_path / "reduced.py").read_text()


def test_a_fault_that_only_the_replay_of_a_cuda_graph_shows_is_reduced(tmp_path):
    program = """
        import torch
        @torch.library.custom_op("mine::shift", mutates_args=())
        def shift(x: torch.Tensor) -> torch.Tensor:
            return x + torch.initial_seed() % 7  # A CUDA graph keeps the number that it recorded.
        shift.register_fake(lambda x: torch.empty_like(x))
        torch.compile(lambda x: shift(x), mode="reduce-overhead")(torch.ones(2, device="cuda"))
        """
    result = reduce(tmp_path, program)
    assert result.returncode == 0, result.stderr
    text = (tmp_path / "reduced.py").read_text()
    assert "cudagraphs = True" in text and "for seed in range(" in text


def test_a_device_side_assert_is_reduced(tmp_path):
    program = """
        import torch
        def faulty(graph, inputs):
            return lambda x: [x[torch.tensor([10**6], device="cuda")].cpu()]
        torch.compile(torch.sin, backend=faulty)(torch.ones(2, device="cuda"))
        """
    result = reduce(tmp_path, program)
    assert result.returncode == 0 and "device-side assert" in (tmp_path / "reduced.py").read_text(), result.stderr


def test_running_out_of_memory_is_no_fault_of_the_compilers(tmp_path):
    program = """
        import torch
        def greedy(graph, inputs):
            return lambda x: [torch.empty(2**42, device="cuda")]
        torch.compile(torch.sin, backend=greedy)(torch.ones(2, device="cuda"))
        """
    result = reduce(tmp_path, program)
    assert result.returncode == 1 and "it ran out of memory" in result.stderr, result.stderr


def test_a_fault_that_needs_tf32_keeps_the_setting(tmp_path):
    program = """
        import torch
        torch.set_float32_matmul_precision("high")
        def faulty(graph, inputs):
            return (lambda x: [-x]) if torch.backends.cuda.matmul.allow_tf32 else graph.forward
        torch.compile(lambda x: x @ x, backend=faulty)(torch.randn(8, 8, device="cuda"))
        """
    result = reduce(tmp_path, program)
    assert result.returncode == 0, result.stderr
    assert "torch.set_float32_matmul_precision('high')" in (tmp_path / "reduced.py").read_text()
