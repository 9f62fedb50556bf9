"""Each test imitates one way in which a GPU differs, or checks what `reduce` takes of the memory and the disk."""

import math
import multiprocessing.forkserver
import os

import pytest
from reduction.programs import Reduced, backend, can_use_the_gpu, captured
from support import write

from torchglass.reduction import verdicts, workarounds
from torchglass.reduction.processes import Processes
from torchglass.reproduction import listing

pytestmark = pytest.mark.slow


def test_an_operator_that_draws_from_another_generator_than_the_cpus_is_known_to_draw(tmp_path):
    program = """
        torch.library.define("device::noise", "(Tensor x) -> Tensor", tags=torch.Tag.nondeterministic_seeded)
        torch.library.impl("device::noise", "cpu", lambda x: torch.rand(x.shape, generator=torch.Generator()))
        torch.library.register_fake("device::noise", lambda x: torch.empty_like(x))
        torch.compile(lambda x: torch.ops.device.noise(x).asinh(), backend=faulty)(torch.ones(3))
        """
    script = captured(tmp_path, program).first_failing().script
    assert [each.behaviour.draws for each in script.operations] == [True, False]
    assert "config.fallback_random = True" in listing.preamble(script.with_backend("inductor"))


def test_a_backend_with_random_numbers_of_its_own_is_not_blamed(tmp_path):
    backends = "import torch\ndef faulty(graph, inputs):\n    return lambda x: graph(x + 0 * torch.rand(3))"
    program = "torch.compile(lambda x: torch.dropout(x, 0.5, True), backend=faulty)(torch.ones(99, 3))"
    selection = captured(tmp_path, program, backends)
    assert selection.first_failing() is None and "draws other random numbers" in selection.left_out[0]


def test_a_crash_that_drawing_as_eager_does_would_hide_is_found(tmp_path):
    where = "node.target is torch.dropout and not torch._inductor.config.fallback_random"
    program = "torch.compile(lambda x: torch.dropout(x, 0.5, True), backend=faulty)(torch.ones(3))"
    reduced = Reduced(tmp_path, program, backend("raise KeyError('no seed')", where))
    assert "fallback_random" not in reduced.text
    trials = reduced.shrinker.trials
    assert workarounds.first_that_works(trials, reduced.script).advice == 'pass backend="aot_eager" to torch.compile'


def test_a_graph_is_still_tried_after_an_error_that_makes_the_device_unreadable(tmp_path):
    backends = """
        import torch
        def fail(*arguments):
            torch.Tensor.cpu = fail
            raise RuntimeError("CUDA error: device-side assert triggered")
        def faulty(graph, inputs):
            return fail
        """
    selection = captured(tmp_path, "torch.compile(torch.sin, backend=faulty)(torch.ones(3))", backends)
    assert not list(tmp_path.glob("graphs/*.raised.call"))
    assert "device side assert" in selection.first_failing().verdict.kind


def test_a_fault_of_the_third_call_under_tf32_keeps_both(tmp_path):
    backends = """
        import itertools, torch
        def faulty(graph, inputs):
            calls = itertools.count(1)
            def replays(x):
                is_tf32 = torch.get_float32_matmul_precision() == "high" and not torch.backends.cudnn.allow_tf32
                return [-x] if next(calls) > 2 and is_tf32 else graph(x)
            return replays
        """
    program = """
        torch.set_float32_matmul_precision("high")
        torch.backends.cudnn.allow_tf32 = False
        torch.compile(torch.sin, backend=faulty)(torch.ones(3))
        """
    reduced = Reduced(tmp_path, program, backends)
    assert "for seed in range(3):" in reduced.text and "not close" in reduced.error


@pytest.mark.parametrize(
    "fault", ["raise torch.OutOfMemoryError('CUDA')", "torch.empty(2**60)", "os.kill(os.getpid(), 9)"]
)
def test_running_out_of_memory_is_no_fault_of_the_compilers(tmp_path, fault):
    selection = captured(tmp_path, "torch.compile(lambda x: x.asinh(), backend=faulty)(torch.ones(3))", backend(fault))
    assert selection.first_failing() is None and not selection.agreed
    assert selection.left_out[0].endswith(verdicts.OUT_OF_MEMORY)


def test_values_that_are_no_longer_needed_are_not_held(tmp_path):
    counting = """
        import weakref, torch
        alive = weakref.WeakSet()
        @torch.library.custom_op("mine::step", mutates_args=())
        def step(x: torch.Tensor) -> torch.Tensor:
            assert len(alive) < 5
            alive.add((y := x + 1).untyped_storage())
            return y
        step.register_fake(lambda x: torch.empty_like(x))
        """
    write(tmp_path / "counting.py", counting)
    program = f"from counting import step\ntorch.compile(lambda x: {'step(' * 40}x{')' * 40}.asinh(), backend=faulty)"
    shrinker = captured(tmp_path, f"{program}(torch.ones(3))").first_failing()
    values, _ = shrinker.trials.values(shrinker.script, {"asinh": list(shrinker.script.operations[-1].operands)})
    (stored,) = values.values()
    assert shrinker.trials.workspace.store.read(stored).tolist() == [41, 41, 41]


@pytest.mark.parametrize(("update", "copies"), [("pass", 1), ("layer.weight.data += 1", 2)])
def test_weights_are_stored_once_and_once_more_if_they_change(tmp_path, update, copies):
    program = f"""
        layer = torch.nn.Linear(500, 500)
        steps = [torch.compile(each, backend="eager", dynamic=True) for each in (layer, lambda x: layer(x).sin())]
        for size in (2, 3, 4, 5, 2, 2, 2, 2):
            for step in steps:
                step(torch.randn(size, 500))
            {update}
        """
    captured(tmp_path, program)
    assert len(list(tmp_path.glob("graphs/*.call"))) == 10
    size = sum(file.stat().st_size for file in tmp_path.glob("graphs/**/*"))
    assert copies < size / (4 * 500 * 500) < copies + 0.3


POISONING = """
import os, torch
first = os.getpid()
torch.cuda._is_in_bad_fork = lambda: os.getpid() != first
"""


def test_trials_do_not_run_in_forks_of_a_process_that_has_touched_the_gpu(tmp_path, monkeypatch):
    write(tmp_path / "sitecustomize.py", POISONING)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    multiprocessing.forkserver._forkserver._stop()
    try:
        assert Processes(math.inf).run(can_use_the_gpu) == (True, None)
    finally:
        multiprocessing.forkserver._forkserver._stop()


def test_a_small_difference_is_not_called_agreement_if_memory_runs_out_for_the_reference(tmp_path):
    backends = """
        import torch
        from torchglass.tensors import rounding
        def exhausted(*arguments):
            raise torch.OutOfMemoryError("CUDA out of memory")
        def faulty(graph, inputs):
            rounding.in_float64 = exhausted
            return lambda x: [x.sin() * 1.01]
        """
    selection = captured(tmp_path, "torch.compile(torch.sin, backend=faulty)(torch.ones(3))", backends)
    assert selection.first_failing() is None and not selection.agreed
    assert "measuring rounding failed with OutOfMemoryError" in selection.left_out[0]


def test_no_input_is_read_during_the_programs_own_capture(tmp_path):
    program = """
        import pathlib
        step = torch.compile(torch.sin, backend="eager")
        step(torch.ones(3))
        torch.cuda.is_initialized = torch.cuda.is_current_stream_capturing = lambda: True
        step(torch.ones(3))
        (pathlib.Path(__file__).parent / "ended").touch()
        """
    captured(tmp_path, program)
    assert (tmp_path / "ended").exists()
    assert [file.name.split(".")[1] for file in tmp_path.glob("graphs/*.call")] == ["first"]
