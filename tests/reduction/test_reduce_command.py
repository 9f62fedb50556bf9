"""`torchglass reduce` on faults that are planted in a backend."""

import ast
import signal
import subprocess
import sys

import pytest
from reduction.programs import error_of, error_without_the_compiler
from support import PATIENCE, python, wait_until, write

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
    assert error_of(tmp_path / "reduced.py") and not error_without_the_compiler(tmp_path / "reduced.py")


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


def test_a_file_of_the_users_is_not_replaced(tmp_path):
    script = write(tmp_path / "train.py", "print(1)\n")
    result = reduce(tmp_path, "-o", "train.py")
    assert result.returncode == 2 and script.read_text() == "print(1)\n"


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
