"""`torchglass profile` shows the user's own run, and tries some of its calls in a second one."""

import json

import pytest
from diagnosis.programs import command
from support import python, write

SLOWER = """
import time, torch

def slow_backend(graph, inputs):
    return lambda *args: time.sleep(0.02) or graph(*args)

@torch.compile(backend=slow_backend)
def step(x):
    return torch.nn.functional.dropout(x.sin()) + 1

while True:
    step(torch.randn(4))
    print("step")
"""


def profile(folder, source, *options):
    return python("-m", "torchglass", "profile", *options, write(folder / "train.py", source), cwd=folder)


def why(folder):
    return json.loads(command("why", "--json", folder / "torchglass_dump").stdout)


def wrong_functions(folder):
    return [each["function"] for each in why(folder)["findings"] if each["kind"] == "mismatch"]


@pytest.mark.slow
def test_a_slower_function_is_a_finding_and_fails_a_check(tmp_path):
    result, dump = profile(tmp_path, SLOWER, "--calls", "20"), tmp_path / "torchglass_dump"
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("step\n") == 20 and "times slower than eager" in result.stdout
    assert [each["kind"] for each in why(tmp_path)["findings"]] == ["slower_than_eager"]
    (function,) = why(tmp_path)["functions"]
    assert function["speedup_low"] < function["speedup"] < function["speedup_high"] < 0.5 and function["compared"] > 1
    assert command("check", "--min-speedup", "1", dump).exit_code == 1
    assert command("check", "--min-speedup", "0.000001", dump).exit_code == 0


@pytest.mark.slow
def test_the_first_run_is_not_seeded_and_needs_no_twin(tmp_path):
    source = """
    import torch
    print(torch.compile(lambda x: x * 2, backend="eager")(torch.rand(3)).tolist())
    """
    first, second = profile(tmp_path, source, "--no-eager"), profile(tmp_path, source)
    assert first.stdout.split()[0] != second.stdout.split()[0] and "agree with eager in the 1 call" in second.stdout


@pytest.mark.slow
def test_a_late_call_is_checked_as_strictly_as_the_first_and_the_limit_is_named(tmp_path):
    source = """
    import torch

    @torch.compile(backend=lambda graph, inputs: lambda x: graph(x * 1.001 if x[0] > 900 else x))
    def late(x):
        return x * 2

    @torch.compile(backend="eager")
    def tagged(x, tag):
        return x + len(tag)

    for step in range(1000):
        late(torch.full((2,), step + 0.5)), tagged(torch.ones(2), f"step-{step}")
    """
    shown = profile(tmp_path, source).stdout
    assert wrong_functions(tmp_path) == ["late"] and "in call 1000, the result differs" in shown
    assert any("next:" in line and "hit the recompile limit" in line for line in shown.splitlines())


@pytest.mark.slow
def test_a_trial_that_raises_crashes_or_cannot_repeat_costs_only_its_own_function(tmp_path):
    source = """
    import os, sys, torch
    batches = iter([torch.ones(2)] * 20)

    @torch.compile(backend="eager")
    def crashes(x):
        return x * 2 if torch.compiler.is_compiling() else os.abort()

    @torch.compile(backend="eager")
    def raises(x):
        if not torch.compiler.is_compiling():
            raise MemoryError("no room")
        return x * 2

    @torch.compile(backend="eager")
    def takes():
        return next(batches) * 2

    @torch.compile(backend="eager")
    def healthy(x):
        return x * 2

    for _ in range(20):
        healthy(raises(crashes(takes())))
    sys.exit(3)
    """
    result = profile(tmp_path, source)
    assert result.returncode == 3 and result.stderr.count("Starting again") == 1
    assert all(text in result.stdout for text in ("signal 6", "MemoryError: no room", "the iterator batches"))
    assert [each["function"] for each in why(tmp_path)["functions"] if each["compared"]] == ["healthy"]


@pytest.mark.slow
def test_a_program_that_has_nothing_left_to_do_is_tried_as_it_first_ran(tmp_path):
    source = """
    import os, torch
    if not os.path.exists("out/final"):
        torch.compile(lambda x: x * 2, backend="eager")(torch.ones(2))
        os.makedirs("out/final")
        torch.save(1, "out/final/model.pt")
    """
    assert "agree with eager in the 1 call" in profile(tmp_path, source).stdout
    assert (tmp_path / "out/final/model.pt").exists()


@pytest.mark.slow
def test_ranks_try_their_calls_in_step(tmp_path):
    source = """
    import torch, torch.distributed as dist
    from torch.distributed.tensor import Shard, distribute_tensor, init_device_mesh
    dist.init_process_group("gloo")
    model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.Tanh())
    parallel = torch.compile(torch.nn.parallel.DistributedDataParallel(model), backend="aot_eager")
    sharded = distribute_tensor(torch.rand(4, 4), init_device_mesh("cpu", (2,)), [Shard(0)])

    @torch.compile(backend=lambda graph, inputs: lambda x: graph(-x if dist.get_rank() else x))
    def wrong_on_one_rank(x):
        return x.sin()

    @torch.compile(backend="eager")
    def alone(x):
        return x.cos()

    for _ in range(8):
        parallel(torch.randn(3, 4)).sum().backward()
        wrong_on_one_rank(sharded)
        if dist.get_rank() == 0:
            alone(torch.ones(2))
    dist.destroy_process_group()
    """
    write(tmp_path / "train.py", source)
    launcher = ("-m", "torch.distributed.run", "--standalone", "--nproc-per-node", "2", "train.py")
    result = python("-m", "torchglass", "profile", *launcher, cwd=tmp_path)
    assert wrong_functions(tmp_path) == ["wrong_on_one_rank"], result.stdout + result.stderr
    assert [bool(each["compared"] and each["speedup"]) for each in why(tmp_path)["functions"]] == [True] * 3


@pytest.mark.slow
def test_the_time_outside_compiled_functions_is_divided(tmp_path):
    source = """
        import time, torch

        def load():
            time.sleep(0.02)
            return torch.ones(4)

        step = torch.compile(lambda x: x.sin(), backend="eager")
        for _ in range(30):
            step(load())
    """
    assert "The time outside compiled functions: load() " in profile(tmp_path, source).stdout
    assert "`torchglass tune` shows where the time goes" in profile(tmp_path, "import torch", "--no-eager").stderr


@pytest.mark.slow
def test_a_compiled_module_is_no_part_of_the_time_outside(tmp_path):
    source = """
        import torch

        wrapped, in_place = torch.compile(torch.nn.Linear(4, 4), backend="eager"), torch.nn.Tanh()
        in_place.compile(backend="eager")
        plain = torch.nn.Softplus()
        with torch.no_grad():
            for _ in range(30):
                plain(in_place(wrapped(torch.ones(4))))
    """
    (line,) = (each for each in profile(tmp_path, source).stdout.splitlines() if "The time outside" in each)
    assert "Softplus" in line and "Linear" not in line and "Tanh" not in line
