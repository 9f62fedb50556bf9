"""What only a GPU has."""

import pytest
import torch
from diagnosis.programs import command
from support import record, write

import torchglass

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def test_the_checks_stay_out_of_the_programs_own_capture(tmp_path):
    write(
        tmp_path / "train.py",
        """
        import torch
        double, x = torch.compile(lambda x: x * 2), torch.ones(4, device="cuda")
        double(x)
        torch.cuda.synchronize()
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            y = double(x)
        x.fill_(3)
        graph.replay()
        print(y.sum().item())
        """,
    )
    result = record("--numerics", "nan", "train.py", cwd=tmp_path)
    assert result.stdout == "24.0\n", result.stderr
    assert "capturing a CUDA graph" in " ".join(command("why", tmp_path / "torchglass_dump").stdout.split())


def test_many_sizes_under_cuda_graphs_are_a_finding(tmp_path):
    write(
        tmp_path / "train.py",
        """
        import torch
        double = torch.compile(lambda x: x * 2, mode="reduce-overhead", dynamic=True)
        torch._inductor.config.triton.cudagraph_dynamic_shape_warn_limit = 3
        for size in range(2, 9):
            double(torch.ones(size, device="cuda"))
        """,
    )
    record("train.py", cwd=tmp_path)
    findings = torchglass.load(tmp_path / "torchglass_dump").findings
    assert [each.line for each in findings if each.rule == "cudagraph-sizes"] == [5]
