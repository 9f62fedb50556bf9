"""`torchglass reduce` on faults that are planted in a backend."""

import ast
import signal
import subprocess
import sys
import time

import pytest
import torch
from support import PATIENCE, python, wait_until, write

from torchglass.reduction import inputs
from torchglass.reduction.script import Input, Script, Statement
from torchglass.reduction.shrinking import Shrinker
from torchglass.reduction.trials import WRONG, Trials

pytestmark = pytest.mark.slow

TRANSFORMER = """
import random, torch
from torch import nn
from backends import faulty

class Layer(nn.Module):
    def __init__(self, marked):
        super().__init__()
        self.marked, self.norm = marked, nn.LayerNorm(16)
        self.qkv, self.up, self.down = nn.Linear(16, 48), nn.Linear(16, 32), nn.Linear(32, 16)

    def forward(self, x):
        steps = [
            self.norm,
            lambda h: nn.functional.scaled_dot_product_attention(*self.qkv(h).chunk(3, -1)) + x,
            self.up,
            nn.functional.gelu,
            lambda h: self.down(h) + x,
        ]
        h = x
        for number, step in enumerate(steps):
            h = step(h)
            if number == self.marked:
                h = h.asinh()
        return h

draw = random.Random({seed})
at = draw.randrange(12)
model = nn.Sequential(*(Layer(draw.randrange(5) if n == at else None) for n in range(12)))
torch.compile(model, backend=faulty)(torch.randn(2, 7, 16)).sum().backward()
"""
BACKEND = """
import os, torch

def faulty(graph, inputs):
    for node in graph.graph.nodes:
        if node.target == "asinh" and node.args[0].op != "placeholder":
            {fault}
    graph.recompile()
    return graph.forward
"""
FAULTS = {"wrong": "node.target = 'neg'", "raises": "raise KeyError('no lowering')", "crashes": "os.abort()"}


def reduce(folder, *options):
    return python("-m", "torchglass", "reduce", *options, "train.py", cwd=folder)


@pytest.mark.parametrize(("seed", "fault"), list(enumerate(FAULTS)))
def test_a_fault_at_a_random_operation_of_twelve_layers_reduces_to_five_operations(tmp_path, seed, fault):
    write(tmp_path / "backends.py", BACKEND.format(fault=FAULTS[fault]))
    write(tmp_path / "train.py", TRANSFORMER.format(seed=seed))
    result = reduce(tmp_path)
    assert result.returncode == 0, result.stderr
    text = (tmp_path / "reduced.py").read_text()
    (function,) = (node for node in ast.parse(text).body if getattr(node, "name", "") == "f")
    assert len(function.body) - 1 <= 5 and "# train.py:23: h = h.asinh()" in text
    assert not (tmp_path / "reduced.pt").exists()
    assert python("reduced.py", cwd=tmp_path).returncode != 0
    assert python("reduced.py", cwd=tmp_path, TORCHDYNAMO_DISABLE=1).returncode == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("torch.compile(lambda x: torch.dropout(x, 0.5, True).sin(), backend='aot_eager')", "nothing fails: 1 trial"),
        ("torch.compile(lambda x: print(x), backend='eager', fullgraph=True)", "no graph to reduce"),
        ("torch.compile(torch.sin, disable=True)", "compiled no graph"),
    ],
    ids=["nothing fails", "Dynamo fails", "nothing is compiled"],
)
def test_without_a_failing_graph_it_says_so_and_writes_nothing(tmp_path, call, message):
    write(tmp_path / "train.py", f"import torch\n{call}(torch.ones(9))")
    result = reduce(tmp_path)
    assert result.returncode == 1 and message in result.stderr
    assert not (tmp_path / "reduced.py").exists()


SUBGRAPHS = """
import torch
from torch.utils.checkpoint import checkpoint
from backends import faulty

class Scaled(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x.{forward}() * 2

    @staticmethod
    def backward(ctx, gradient):
        return gradient * ctx.saved_tensors[0].{backward}()

linear = torch.nn.Linear(3, 3)

def step(x):
    x = checkpoint(lambda h: linear(h).{checkpointed}().exp() + h, x.cos(), use_reentrant=False)
    x = Scaled.apply(x) + 1
    return torch.cond(x.sum() > -99, lambda h: h.{branch}(), lambda h: h.cos(), (x,)) * 3

torch.compile(step, backend=faulty, fullgraph=True)(torch.randn(2, 3, requires_grad=True)).sum().backward()
"""
EVERY_GRAPH = """
import torch

def faulty(graph, inputs):
    for module in graph.modules():
        for node in module.graph.nodes:
            if node.target == "asinh":
                node.target = "neg"
        module.recompile()
    return graph.forward
"""


@pytest.mark.parametrize(
    ("part", "is_alone"), [("checkpointed", True), ("forward", True), ("backward", False), ("branch", False)]
)
def test_a_fault_inside_a_subgraph_is_reduced(tmp_path, part, is_alone):
    write(tmp_path / "backends.py", EVERY_GRAPH)
    parts = dict.fromkeys(("checkpointed", "forward", "backward", "branch"), "sin") | {part: "asinh"}
    write(tmp_path / "train.py", SUBGRAPHS.format(**parts))
    result = reduce(tmp_path)
    assert result.returncode == 0, result.stderr
    text = (tmp_path / "reduced.py").read_text()
    assert "asinh" in text and "import checkpoint" not in text
    assert ("wrote reduced.py: 1 operation " in result.stderr) == is_alone
    assert "not close" in python("reduced.py", cwd=tmp_path).stderr
    assert python("reduced.py", cwd=tmp_path, TORCHDYNAMO_DISABLE=1).returncode == 0


@pytest.mark.parametrize(
    ("fault", "inputs"),
    [
        ("node.target = 'neg'", "[torch.zeros(4), torch.ones(4)]"),
        ("node.target = 'bernoulli'", "[torch.zeros(4)] * 2 + [torch.full((4,), 7.0)]"),
        ("node.target = 'neg'", "[torch.zeros(4), torch.zeros(4), torch.ones(5)]"),
    ],
    ids=["zeros hide it", "a call raises", "another size"],
)
def test_a_fault_that_only_a_later_call_shows_is_reduced(tmp_path, fault, inputs):
    write(tmp_path / "backends.py", BACKEND.format(fault=fault))
    write(
        tmp_path / "train.py",
        f"""
        import torch
        from backends import faulty
        step = torch.compile(lambda x: (x * 2).asinh() + 1, backend=faulty, dynamic=True)
        for x in {inputs}:
            step(x)
        """,
    )
    result = reduce(tmp_path)
    assert "wrote reduced.py: 2 operations" in result.stderr
    assert python("reduced.py", cwd=tmp_path).returncode != 0


def test_custom_operators_are_imported_while_the_script_needs_them(tmp_path):
    write(tmp_path / "backends.py", BACKEND.format(fault=FAULTS["wrong"]))
    write(
        tmp_path / "declared.py",
        """
        import torch
        @torch.library.custom_op("mine::double", mutates_args=())
        def double(x: torch.Tensor) -> torch.Tensor:
            return x * 2
        double.register_fake(lambda x: torch.empty_like(x))
        """,
    )
    write(
        tmp_path / "defined.py",
        """
        import torch
        torch.library.define("mine::triple", "(Tensor x) -> Tensor")
        torch.library.impl("mine::triple", "cpu", lambda x: x * 3)
        torch.library.register_fake("mine::triple", lambda x: torch.empty_like(x))
        """,
    )
    write(
        tmp_path / "train.py",
        """
        import torch, declared, defined
        from backends import faulty
        torch.compile(lambda x: declared.double(torch.ops.mine.triple(x).asinh()), backend=faulty)(torch.ones(3))
        """,
    )
    assert "wrote reduced.py: 2 operations of 3" in reduce(tmp_path).stderr
    text = (tmp_path / "reduced.py").read_text()
    assert "import defined" in text and "import declared" not in text
    assert "not close" in python("reduced.py", cwd=tmp_path).stderr


def test_a_file_of_the_users_is_not_replaced(tmp_path):
    script = write(tmp_path / "train.py", "print(1)\n")
    result = reduce(tmp_path, "-o", "train.py")
    assert result.returncode == 2 and script.read_text() == "print(1)\n"


def test_the_guilty_function_is_named_as_a_workaround(tmp_path):
    write(tmp_path / "backends.py", BACKEND.format(fault=FAULTS["raises"]).replace('!= "placeholder"', '!= ""'))
    write(
        tmp_path / "train.py",
        """
        import torch
        from backends import faulty
        def odd(x):
            return x.asinh()
        torch.compile(lambda x: odd(x + 1) * 2, backend=faulty)(torch.ones(3))
        """,
    )
    assert "put @torch.compiler.disable on odd (train.py:4)" in reduce(tmp_path).stderr


@pytest.mark.parametrize("in_ci", ["", "true"])
def test_a_wrong_decomposition_is_turned_off_as_a_workaround(tmp_path, in_ci):
    write(
        tmp_path / "plants.py",
        f"""
        import os, torch
        os.environ.update(CI={in_ci!r}, TORCHINDUCTOR_CACHE_DIR={str(tmp_path / "cache")!r})
        from torch._inductor.decomposition import decompositions
        decompositions[torch.ops.aten.hardswish.default] = lambda x: x.t().t()
        """,
    )
    script = Script(
        (Statement("y", "y = torch.nn.functional.hardswish(x)"),),
        {"x": Input(torch.ones(2, 2), "torch.randn((2, 2))")},
        frozenset("y"),
        frozenset("xy"),
        '"inductor"',
        settings=("import plants",),
    )
    trials = Trials(tmp_path, time.monotonic() + PATIENCE)
    trials.path = [str(tmp_path)]
    verdict = trials.run(script)
    assert verdict.kind == WRONG
    way = Shrinker(trials, script, verdict, inputs.run_eagerly(script)).workaround()
    assert "decompositions.pop(torch.ops.aten.hardswish.default, None)" in way
    assert trials.run(script).kind == WRONG  # The workaround has left nothing in the caches for the script to find.


HANGS_WHEN_SMALL = """
import os, time

def faulty(graph, inputs):
    if len(graph.graph.nodes) < 12:
        os.write(os.open({mark!r}, os.O_WRONLY), b"!")
        time.sleep(600)
    raise KeyError("no lowering")
"""


@pytest.mark.parametrize("ending", ["limit", "interrupt"])
def test_the_smallest_script_so_far_is_written_when_a_trial_hangs(tmp_path, monkeypatch, ending):
    # The run is contained, and the compile caches are the one place where its writes can be seen.
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path / "cache"))
    write(tmp_path / "backends.py", HANGS_WHEN_SMALL.format(mark=str(mark := write(tmp_path / "cache/hangs", ""))))
    write(
        tmp_path / "train.py",
        f"import torch, backends\ntorch.compile(lambda x: x{'.sin()' * 32}, backend=backends.faulty)(torch.ones(2))",
    )
    minutes = "0.8" if ending == "limit" else "5"
    command = [sys.executable, "-m", "torchglass", "reduce", "--minutes", minutes, "train.py"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        if ending == "interrupt":
            wait_until(mark.read_text)
            process.send_signal(signal.SIGINT)
        said = process.communicate(timeout=PATIENCE)[1]
    assert mark.read_text() and "stopped early" in said
    assert (tmp_path / "reduced.py").read_text().count(".sin()\n") <= 17
