"""What PyTorch's code for CUDA graphs does at run time, as far as it can be reached without a GPU."""

import runpy

import pytest
import torch
from diagnosis.programs import command
from report.reports import TRACES
from support import history_of, write

import torchglass

WARNS = """
import torch
from torch._inductor import cudagraph_utils

def backend(graph, inputs):
    def run(*args):
        cudagraph_utils.log_cudagraph_skip_and_bump_counter("skipping cudagraphs due to mutated inputs (1 instances)")
        cudagraph_utils.maybe_warning_due_to_dynamic_shape(dict.fromkeys(range(70)), 0)
        return graph(*args)
    return run

step = torch.compile(lambda x: x + 1, backend=backend)
for _ in range(5):
    step(torch.ones(2))
"""


def test_a_skip_and_many_sizes_at_run_time_are_findings_once_each(tmp_path):
    with torchglass.prepare_debug(tmp_path / "dump") as dump:
        runpy.run_path(str(write(tmp_path / "train.py", WARNS)))
    found = {each.rule: each for each in dump.findings}
    assert len(dump.findings) == 2 and {each.kind for each in dump.findings} == {"cudagraph_skip"}
    assert "mutated inputs" in found["cudagraphs-skipped"].summary and "clone" in found["cudagraphs-skipped"].fix
    assert "71 or more" in found["cudagraph-sizes"].summary


def test_the_work_of_the_first_calls_counts_as_compile_time(tmp_path):
    from torch._dynamo import utils
    from torch._inductor import cudagraph_trees

    def backend(graph, inputs):
        compile_id = torch._guards.CompileContext.current_compile_id()

        def run(*args):
            with cudagraph_trees.dynamo_timed_cudagraph("CUDAGraphNode.record", compile_id, None):
                results = graph(*args)
            utils.get_runtime_metrics_context().finish()
            return results

        return run

    with torchglass.prepare_debug(tmp_path / "dump"):
        torch.compile(lambda x: x + 2, backend=backend)(torch.ones(2))
    (compile,) = history_of(tmp_path / "dump").compiles.values()
    (first,) = compile.first_runs
    assert compile.seconds == compile.finished.seconds + first.cudagraph_seconds > compile.finished.seconds


@pytest.mark.skipif(not TRACES.exists(), reason="needs the shared logs")
def test_autotuning_is_a_phase_of_a_real_log():
    assert "autotuning 0.2 s" in " ".join(command("why", TRACES / "cuda_provenance.log").stdout.split())


def test_debug_runs_the_wrapper_in_place_of_a_cuda_graph(monkeypatch, capfd):
    from torch._inductor import cudagraph_trees

    monkeypatch.setenv("PYTHONBREAKPOINT", "0")
    graphed = cudagraph_trees.cudagraphify_impl(lambda inputs: [inputs[0] * 2], [torch.ones(1)], ())
    with torchglass.debug():
        assert graphed([torch.ones(1)]) == [2]
    assert "CUDA graphs are off while you debug" in capfd.readouterr().err
    with pytest.raises((AssertionError, RuntimeError, TypeError)):  # It tries to record one again.
        graphed([torch.ones(1)])
