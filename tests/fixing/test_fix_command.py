"""`torchglass fix` on whole programs."""

import sys

import pytest
from support import python, write

from torchglass.containment.sandbox import Sandbox
from torchglass.fixing.search import Search

pytestmark = pytest.mark.slow


def fix(folder, *options):
    return python("-m", "torchglass", "fix", *options, "train.py", cwd=folder)


def test_edits_that_work_only_as_a_pair_are_applied_and_then_nothing_is_left(tmp_path):
    model = write(
        tmp_path / "model.py",
        """
    import torch

    class Damped(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.calls = 0

        def forward(self, x):
            self.calls += 1
            if self.calls % 3 == 0:
                x = x * 0.5
            return x.sin()
    """,
    )
    write(
        tmp_path / "train.py",
        """
    import time, torch, model
    net = torch.compile(model.Damped(), backend="eager")
    print([net(torch.ones(1)) for _ in range(4)], time.time() % 1)
    """,
    )
    original = model.read_text()
    safe = fix(tmp_path)
    assert (safe.returncode, safe.stdout) == (0, "") and "needs --unsafe: model.py" in safe.stderr
    assert model.read_text() == original
    applied = fix(tmp_path, "--unsafe", "--apply")
    assert applied.returncode == 0 and "recompiles 3 -> 0" in applied.stderr
    assert "apart from 1 number" in applied.stderr
    assert "torch.tensor(0)" in model.read_text() and "torch.where" in model.read_text()
    again = fix(tmp_path, "--unsafe")
    assert (again.returncode, again.stdout) == (0, "") and "nothing to fix" in again.stderr


def test_an_edit_that_changes_a_dtype_is_bisected_out(tmp_path):
    script = write(
        tmp_path / "train.py",
        """
    import torch

    @torch.compile(backend="eager")
    def halve(x):
        if x.sum() > 0:
            x = x / 2
        return x + 1

    @torch.compile(backend="eager")
    def total(x):
        return x.sum()

    print(halve(torch.tensor([3, 4])), [total(torch.ones(n)) for n in (3, 5)])
    """,
    )
    original, result = script.read_text(), fix(tmp_path, "--unsafe")
    assert result.returncode == 1 and script.read_text() == original
    assert [line for line in result.stdout.splitlines() if line.startswith("+@")] == [
        '+@torch.compile(backend="eager", dynamic=True)'
    ]
    assert "torch.where" not in result.stdout and "sides differ in type" in result.stderr


def test_a_learning_rate_becomes_a_tensor(tmp_path):
    write(
        tmp_path / "train.py",
        """
    import torch
    weight = torch.ones(4, requires_grad=True)
    weight.grad = torch.ones(4)
    optimizer = torch.optim.Adam([weight], lr=0.5)
    schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)
    update = torch.compile(lambda: optimizer.step(), backend="eager")
    for _ in range(3):
        update()
        schedule.step()
    print(f"{weight.sum():.3f}")
    """,
    )
    result = fix(tmp_path, "--unsafe")
    assert "+optimizer = torch.optim.Adam([weight], lr=torch.tensor(0.5, dtype=torch.float64))" in result.stdout, (
        result.stderr
    )


def test_an_edit_that_turns_cuda_graphs_off_is_rejected(tmp_path):
    write(
        tmp_path / "train.py",
        """
    import torch
    from torch._inductor import cudagraph_utils

    def as_on_a_gpu(graph, inputs):
        if any(isinstance(each, torch.Tensor) and each.dtype == torch.float64 for each in inputs):
            cudagraph_utils.log_cudagraph_skip_and_bump_counter("skipping cudagraphs due to cpu device (arg0_1)")
        return graph

    @torch.compile(backend=as_on_a_gpu, dynamic=False)
    def limited(x, limit):
        return x.clamp(max=limit)

    for step in range(3):
        print(limited(torch.ones(2), 0.1 * step + 0.1))
    """,
    )
    result = fix(tmp_path, "--unsafe")
    assert "pass limit as a tensor, because it turns CUDA graphs off" in result.stderr
    assert "scalar_tensor" not in result.stdout


def test_a_backend_that_raises_gets_a_workaround(tmp_path):
    write(
        tmp_path / "train.py",
        """
    import torch
    print(torch.compile(lambda x: x + 1, backend=lambda graph, inputs: graph.optimise())(torch.ones(2)))
    """,
    )
    result = fix(tmp_path)
    assert 'backend="aot_eager"' in result.stdout, result.stderr


@pytest.mark.parametrize(
    ("table", "operator"), [("decomposition.decompositions", "hardswish"), ("lowering.lowerings", "asinh")]
)
def test_the_one_operator_that_inductor_fails_on_is_left_to_pytorch(tmp_path, monkeypatch, table, operator):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path / "cache"))
    write(
        tmp_path / "plants.py",
        f"""
    import torch, torch._inductor.lowering
    torch._inductor.{table}[torch.ops.aten.{operator}.default] = lambda x: {{}}["planted"]
    """,
    )
    source = (
        f"import torch\nimport plants\nprint(torch.compile(lambda x: torch.ops.aten.{operator}(x @ x))(torch.eye(2)))\n"
    )
    write(tmp_path / "train.py", source)
    result = fix(tmp_path, "--apply")
    assert f"have Inductor call PyTorch's own aten.{operator}.default" in result.stderr, result.stderr
    assert python("train.py", cwd=tmp_path).stdout.startswith("tensor(")
    write(tmp_path / "train.py", source)
    assert "planted" in python("train.py", cwd=tmp_path).stderr  # The trials have left nothing in the caches for it.


def test_the_function_that_a_backend_fails_on_is_left_uncompiled(tmp_path):
    write(
        tmp_path / "train.py",
        """
    import torch

    def backend(graph, inputs):
        return graph.forward if "asinh" not in graph.code else graph.optimise()

    def scale(x):
        return x * 2

    class Odd(torch.nn.Module):
        def forward(self, x):
            return x.asinh()

    odd = Odd()
    print(torch.compile(lambda x: odd(scale(x)).sin(), backend=backend)(torch.ones(2)))
    """,
    )
    result = fix(tmp_path)
    added = [line for line in result.stdout.splitlines()[2:] if line.startswith("+")]
    assert added == ["+    @torch.compiler.disable"], result.stderr


VARIES = "import os, torch\nf = torch.compile(lambda x: x.sum(), backend='eager')\n"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("1 / 0", "fails by itself: it exited with status 1: ZeroDivisionError"),
        ("print(1)", "compiled nothing"),
    ],
    ids=["fails", "compiles nothing"],
)
def test_a_program_that_cannot_be_tested_gets_no_patch(tmp_path, source, message):
    write(tmp_path / "train.py", source)
    result = fix(tmp_path)
    assert (result.returncode, result.stdout) == (2, "") and message in result.stderr


def test_a_trial_that_hangs_is_ended(tmp_path):
    hangs_when_patched = (
        "import linecache, time\nif 'dynamic' in linecache.getline(__file__, 2):\n    time.sleep(999)\n"
    )
    script = write(tmp_path / "train.py", VARIES + "[f(torch.ones(n)) for n in (3, 5)]\n" + hangs_when_patched)
    (scratch := tmp_path / "scratch").mkdir()
    command = [sys.executable, str(script)]
    search = Search(Sandbox(scratch, command), command, calls=None, unsafe=False, extra_seconds=0)
    assert search.best().texts == {}
    assert ["did not end" in reason for _, reason in search.proposer.rejected.values()] == [True]


HIDDEN_BREAKS = (
    """
import os, torch

@torch.compile(backend="aot_eager")
def normalise(x):
"""
    + "    x = x / x.abs().max().item()\n    x = x.sin() * 3\n" * 4
    + """    return x

pooled = torch.compile(lambda x: x.sum(), backend="eager")
for n in (50, 60):
    data = torch.tensor(list(os.urandom(n))).bfloat16()
    normalise(data[:8].clone()), pooled(data)
"""
)


def test_five_edits_to_a_program_that_never_repeats_itself_take_two_runs(tmp_path):
    write(tmp_path / "train.py", HIDDEN_BREAKS)
    result = fix(tmp_path)
    assert result.stdout.count(".detach()") == 4 and result.stdout.count("dynamic=True") == 1, result.stderr
    assert result.stderr.count("on the calls that it kept") == 1 and "run 2: with 5 edits" in result.stderr
    assert "that took 2 runs" in result.stderr and "agrees with the original in eager mode" in result.stderr


def test_the_backend_may_first_be_loaded_after_the_program_has_ended(tmp_path):
    source = """
    import torch

    @torch.compile(backend="aot_eager")
    def layers(x):
        for _ in range(2):
            x = x / x.abs().max().item()
        return x

    layers(torch.ones(2))
    """
    write(tmp_path / "train.py", source)
    assert ".detach()" in (result := fix(tmp_path)).stdout, result.stderr


def test_an_edit_that_corrects_a_miscompile_is_kept(tmp_path):
    source = """
    import torch

    def wrong_for_fixed_sizes(graph, inputs):
        return graph if any(isinstance(each, torch.SymInt) for each in inputs) else lambda x: graph(-x)

    total = torch.compile(lambda x: x.sum(), backend=wrong_for_fixed_sizes)
    print([total(torch.ones(n)) for n in (3, 5)])
    """
    write(tmp_path / "train.py", source)
    result = fix(tmp_path)
    assert "dynamic=True" in result.stdout and "that of a run without the compiler" in result.stderr, result.stderr


@pytest.mark.parametrize(
    ("dynamic", "reason"), [("graph(args[0], -args[1])", "differs from eager"), ("os.abort()", "signal 6")]
)
def test_an_edit_that_goes_wrong_in_its_trial_is_rejected_and_the_rest_stay(tmp_path, dynamic, reason):
    source = f"""
    import os, torch

    def backend(graph, inputs):
        return graph if torch._dynamo.config.assume_static_by_default else lambda *args: {dynamic}

    @torch.compile(backend="eager")
    def normalise(x):
        return x / x.abs().max().item()

    total = torch.compile(lambda x: x.sum(), backend=backend)
    for n in (3, 5):
        total(torch.ones(n)), normalise(torch.ones(2))
    """
    write(tmp_path / "train.py", source)
    result = fix(tmp_path)
    assert ".detach()" in result.stdout and "dynamic=True" not in result.stdout, result.stderr
    assert any("rejected" in line and reason in line for line in result.stderr.splitlines())


def test_a_call_that_cannot_be_repeated_is_judged_by_whole_runs(tmp_path):
    source = """
    import torch
    batches = iter(torch.rand(9, 4))

    @torch.compile(backend="eager")
    def normalise():
        x = next(batches)
        return x / x.abs().max().item()

    normalise(), normalise()
    """
    write(tmp_path / "train.py", source)
    result = fix(tmp_path)
    assert ".detach()" in result.stdout and "reads from the iterator batches" in result.stderr, result.stderr
    assert "2 calls that no trial could repeat" in result.stderr and "agrees" not in result.stderr
