"""What is counted and timed while a program runs. No test here depends on how fast the machine is."""

import json
import linecache
import runpy

import pytest
import torch
from diagnosis.programs import PRELUDE, command
from support import before_torch, events_of, python, write

import torchglass
from torchglass.dump.measurements import Measured
from torchglass.profiling import wrapper_lines

pytestmark = pytest.mark.skipif(before_torch("2.8"), reason="measuring needs torch 2.8")


def measured(folder, source):
    script = write(folder / "program.py", PRELUDE + source)
    torch.compiler.reset()
    with torchglass.prepare_debug(folder / "dump", profile=True) as dump:
        runpy.run_path(str(script))
    torch.compiler.reset()
    return json.loads(command("why", "--json", dump.path).stdout)


def lines_of_kernels(name, monkeypatch):
    """Return a list that is filled with the program's lines for each call of such a kernel in a wrapper."""
    found, of_wrapper = [], wrapper_lines.of_wrapper

    def noting(file, *rest):
        shares, text = of_wrapper(file, *rest), linecache.getlines(file)
        found.extend([at.line for at in share] for row, share in shares.items() if name in text[row - 1])
        return shares

    monkeypatch.setattr(wrapper_lines, "of_wrapper", noting)
    return found


def test_calls_are_counted_and_those_past_the_limit_ran_eagerly(tmp_path):
    why = measured(
        tmp_path,
        """
@compile
def f(x, name):
    return x * len(name)
with torch._dynamo.config.patch(recompile_limit=2):
    for call in range(30):
        f(x, "abc"[call % 3])
""",
    )
    (function,) = why["functions"]
    assert (function["function"], function["calls"], function["eager_calls"]) == ("f", 30, 10)
    assert function["seconds"] > 0 and function["speedup"] is None


def test_a_break_that_runs_often_outranks_one_that_runs_once(tmp_path):
    why = measured(
        tmp_path,
        """
@compile
def once(x):
    for _ in range(30):
        x = x.sin()
    torch._dynamo.graph_break()
    return x + 1
@compile
def often(x):
    x = x + 1
    torch._dynamo.graph_break()
    return x * 2
once(x)
for _ in range(300):
    often(x)
""",
    )
    assert [(each["function"], each["calls"]) for each in why["findings"]] == [("often", 300), ("once", 1)]


def test_the_time_of_a_backward_counts_for_its_forward_line(tmp_path):
    why = measured(
        tmp_path,
        """
import time
@torch.library.custom_op("measuring::slow_backward", mutates_args=())
def slow_backward(x: torch.Tensor) -> torch.Tensor:
    return x.clone()
slow_backward.register_fake(torch.empty_like)
slow_backward.register_autograd(lambda context, gradient: time.sleep(0.02) or gradient)
@compile
def f(x):
    x = x.sin()
    x = slow_backward(x)
    return x.sum()
for _ in range(20):
    f(x.requires_grad_()).backward()
""",
    )
    assert why["lines"][0]["line"] == 12
    assert why["functions"][0]["seconds"] >= 0.02


@pytest.mark.slow
def test_inductors_matrix_products_count_for_their_own_lines_also_from_its_cache(tmp_path, monkeypatch):
    source = """
wide, narrow = torch.nn.Linear(1024, 1024), torch.nn.Linear(1024, 2)
@torch.compile
def f(x):
    x = x.view(2, 64, 1024)
    x = x * 2
    x = wide(x)
    x = x.abs() * x
    x = narrow(x)
    return x.sum()
x = torch.ones(128, 1024, requires_grad=True)
for _ in range(20):
    f(x).backward()
"""
    products = lines_of_kernels("mm(", monkeypatch)
    for moved in range(2):
        why = measured(tmp_path / str(moved), "\n" * moved + source)
        assert {line["line"] - moved for line in why["lines"]} == {7, 8, 9, 10, 11}
        assert products == [[line + moved] for line in (8, 10, 10, 10, 8, 8)]
        products.clear()


@pytest.mark.slow
@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="only oneDNN fuses these")
def test_a_convolution_that_is_fused_with_its_activation_keeps_its_time(tmp_path, monkeypatch):
    source = """
convolution = torch.nn.Conv2d(32, 32, 3).eval()
@torch.compile
def f(x):
    x = convolution(x)
    return x.relu()
with torch.no_grad(), torch._inductor.config.patch(freezing=True):
    for _ in range(20):
        f(torch.ones(4, 32, 64, 64))
"""
    convolutions = lines_of_kernels("_convolution_pointwise", monkeypatch)
    seconds = {line["line"]: line["seconds"] for line in measured(tmp_path, source)["lines"]}
    assert convolutions == [[6]] and seconds[6] > 0


def test_more_calls_take_no_more_space(tmp_path):
    for calls in (1000, 20_000):
        measured(tmp_path / str(calls), f"f = compile(lambda x: x + 1)\nfor _ in range({calls}): f(x)")
    (few,), (many,) = (events_of(tmp_path / name / "dump", Measured) for name in ("1000", "20000"))
    assert (few.calls, many.calls) == (1000, 20_000)
    assert len(few.sample) == len(many.sample)


def test_a_program_that_raises_keeps_what_was_measured(tmp_path):
    with pytest.raises(ZeroDivisionError):
        measured(tmp_path, "f = compile(lambda x: x - 1)\nfor n in range(9, -1, -1): f(x), 1 / n")
    assert [each.calls for each in events_of(tmp_path / "dump", Measured)] == [10]
    result = command("check", "--min-speedup", "1", tmp_path / "dump")
    assert result.exit_code == 2 and "torchglass profile" in result.stderr


SLEEPS = """
import time
step = torch.compile(lambda x: x + 1, backend=lambda graph, inputs: lambda *args: time.sleep({}) or graph(*args))
for _ in range(12):
    step(x)
"""


def test_ranks_are_merged_and_the_straggler_is_named(tmp_path):
    script = write(tmp_path / "program.py", PRELUDE + SLEEPS.format("0.1 * (os.environ['RANK'] == '1')"))
    script.write_text("import os\n" + script.read_text())
    write(
        tmp_path / "launch.py",
        """
        import os, subprocess, sys
        environments = [{**os.environ, "RANK": rank, "WORLD_SIZE": "2"} for rank in "01"]
        ranks = [subprocess.Popen([sys.executable, "program.py"], env=each) for each in environments]
        sys.exit(max(rank.wait(200) for rank in ranks))
        """,
    )
    result = python("-m", "torchglass", "profile", "--no-eager", "launch.py", cwd=tmp_path)
    assert "these are the times of rank 1" in result.stdout, result.stderr
    (function,) = json.loads(command("why", "--json", tmp_path / "torchglass_dump").stdout)["functions"]
    assert function["calls"] == 12 and function["seconds"] >= 0.1


def test_diff_compares_the_run_times(tmp_path):
    measured(tmp_path / "slow", SLEEPS.format(0.1))
    measured(tmp_path / "fast", SLEEPS.format(0))
    output = command("diff", tmp_path / "slow/dump", tmp_path / "fast/dump").stdout
    assert "Run time" in output and "faster" in output.partition("Run time")[2]


@pytest.mark.parametrize("stance", ["default", "eager_on_recompile"])
def test_an_exception_from_a_signal_handler_does_not_abort_the_process(tmp_path, stance):
    source = f"""
    import signal, torch

    @torch.compiler.disable
    def give_up(*_):
        raise TimeoutError

    signal.signal(signal.SIGALRM, give_up)
    step, x = torch.compile(lambda x: x + 1, backend="eager"), torch.ones(2)
    step(x)
    torch.compiler.set_stance({stance!r})
    for round in range(500):
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.0005 + round * 1e-6)
            for _ in range(1000):
                step(x)
            signal.setitimer(signal.ITIMER_REAL, 0)
        except TimeoutError:
            pass
    for _ in range(3000):
        step(x)
    """
    result = python("-m", "torchglass", "record", "--profile", write(tmp_path / "train.py", source), cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert events_of(tmp_path / "torchglass_dump", Measured)[0].calls > 3000
