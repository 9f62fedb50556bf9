"""Each way of compiling gives the same results when recorded, and leaves its own mark in the dump.

Threads and forked workers are in test_hard_times.py.
"""

import contextlib
import linecache

import pytest
import torch
from recording.programs import eager
from support import before_torch, history_of, index_of, names, run_script, text_of, write
from torch._dynamo.convert_frame import register_bytecode_hook
from torch._dynamo.utils import counters
from torch.utils.checkpoint import checkpoint

from torchglass import prepare_debug

pytestmark = [
    pytest.mark.filterwarnings("error:torchglass"),
    pytest.mark.skipif(before_torch("2.8"), reason="this PyTorch lacks several of these ways"),
]


def recorded(program, dump):
    """Runs it alone, with `run_source` and recorded. Returns the text of all the graphs."""
    outcomes = []
    for context in (contextlib.nullcontext(), prepare_debug(dump, run_source=True), prepare_debug(dump)):
        torch.compiler.reset()
        torch.manual_seed(0)
        counters.clear()
        frames = []
        with context, register_bytecode_hook(lambda code, _, frames=frames: frames.append(code.co_name)):
            outcomes.append((repr(program()), frames, dict(counters["stats"])))
    assert outcomes[1:] == outcomes[:1] * 2
    assert "Missing" not in index_of(dump) and "UNVERIFIED" not in index_of(dump)
    for file in dump.glob("*.py"):
        compile(file.read_bytes(), file, "exec")
    return "".join(file.read_text() for file in dump.glob("__compiled_fn*"))


def gradient(function):
    x = torch.linspace(-1, 2, 4, requires_grad=True)
    function(x).sum().backward()
    return x.grad


def test_export(dump):
    class Net(torch.nn.Sequential):
        def forward(self, x):
            return self[0](x).tanh()

    def program():
        net = Net(torch.nn.Linear(2, 2))
        return [torch.export.export(net, (torch.ones(2),), strict=on).module()(torch.ones(2)) for on in (True, False)]

    assert "tanh" in recorded(program, dump)
    assert "with the backend `export`" in index_of(dump)


def test_fullgraph(dump):
    def breaks(x):
        return x + 1 if x.sum() > 0 else x

    def program():
        with pytest.raises(Exception, match=r"(?i)data.dependent|control flow") as caught:
            torch.compile(breaks, backend="eager", fullgraph=True)(torch.ones(1))
        return caught.type, torch.compile(lambda x: x.erf(), backend="eager", fullgraph=True)(torch.ones(1))

    assert ".erf()" in recorded(program, dump)
    assert "Dynamo gave up on this frame" in index_of(dump)


def test_dynamic(dump):
    def program():
        scaled = torch.compile(lambda x: (x * x.shape[0], x.shape[0] + 1), backend="aot_eager", dynamic=True)
        return [scaled(torch.ones(size)) for size in (2, 3, 5)]

    assert "Sym(s" in recorded(program, dump)
    assert len(history_of(dump).transformed) == 1
    assert "size=[None]" in text_of(dump, "full_code_*")


def test_max_autotune(tmp_path, kernel_cache):
    source = """
        import torch, torchglass

        a, b = torch.randn(8, 8), torch.randn(8, 8)
        with torchglass.prepare_debug("dump"):
            result = torch.compile(lambda a, b: a @ b, mode="max-autotune")(a, b)
        torch.testing.assert_close(result, a @ b)
    """
    run = run_script(write(tmp_path / "tune.py", source), cwd=tmp_path, TORCHINDUCTOR_CACHE_DIR=kernel_cache)
    assert run.returncode == 0 and "could not record" not in run.stderr, run.stderr
    assert "This file runs inside" in text_of(tmp_path / "dump", "__compiled_fn_*.kernel_0.py")


def test_module_compile(dump):
    class Net(torch.nn.Linear):
        def forward(self, x):
            return super().forward(x).relu()

    def program():
        net = Net(2, 2)
        net.compile(backend="eager")
        return net(torch.ones(2))

    assert ".relu()" in recorded(program, dump)
    assert len(names(dump, "full_code_for_*forward_0.py")) == 1


def test_a_compiled_optimizer(dump):
    def program():
        weight = torch.nn.Parameter(torch.ones(2))
        weight.grad = torch.ones(2)
        optimizer = torch.optim.Adam([weight])
        step = eager(lambda: optimizer.step())
        return step(), step(), weight

    assert "sqrt" in recorded(program, dump)
    assert names(dump, "__transformed_code_*step*")


def test_compiled_autograd(dump):
    def program():
        with torch._dynamo.config.patch(compiled_autograd=True):
            return eager(gradient)(lambda x: x.sin())

    program()  # Dynamo also takes up PyTorch's own frames here, and other ones the first time in a process.
    recorded(program, dump)
    assert "SinBackward" in text_of(dump, "*Compiled_autograd*")
    assert any("SinBackward" in file.read_text() for file in dump.glob("*Captured*"))


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
def test_cond_and_while_loop(dump, backend):
    def flow(x):
        x = torch.cond(x.sum() > 0, lambda y: y.sinh(), lambda y: y.cosh(), (x,))
        return torch.while_loop(lambda y: y.sum() < 9, lambda y: (y.exp(),), (x,))

    graphs = recorded(lambda: [torch.compile(flow, backend=backend)(torch.full((1,), n)) for n in (1.0, -1.0)], dump)
    assert all(name in graphs for name in ("higher_order.cond", "higher_order.while_loop", "sinh", "cosh", "exp"))


def test_cond_outside_a_compiled_function(dump):
    x = torch.ones(1)
    assert "cosh" in recorded(lambda: torch.cond(x.sum() > 0, torch.sinh, torch.cosh, (x,)), dump)


def test_activation_checkpointing(dump):
    def block(x):
        return checkpoint(lambda y: y.exp().sin(), x, use_reentrant=False)

    assert "tag_activation_checkpoint" in recorded(lambda: gradient(torch.compile(block, backend="aot_eager")), dump)
    assert "aten.exp" in text_of(dump, "*Backward_graph*")


@pytest.mark.parametrize("resumed_in_place", [False, True])
def test_nested_graph_breaks(dump, resumed_in_place):
    if resumed_in_place and not hasattr(torch._dynamo.config, "nested_graph_breaks"):
        pytest.skip("this PyTorch compiles each frame of the call by itself")

    def inner(x):
        x = x.sinh()
        torch._dynamo.graph_break()
        return x.cosh()

    def middle(x):
        return inner(x + 1).erf()

    def program():
        with torch._dynamo.config.patch({"nested_graph_breaks": True} if resumed_in_place else {}):
            return eager(lambda x: middle(x * 2).tan())(torch.zeros(1))

    graphs = recorded(program, dump)
    assert all(f"{name}()" in graphs for name in ("sinh", "cosh", "erf", "tan"))


def test_a_notebook_cell(dump, monkeypatch):
    """A kernel keeps a cell's text in linecache alone, and runs it in a namespace that is no module's."""
    name, cell = "<ipython-input-3-0a1b2c>", "def cell(x):\n    y = x.sin()\n    print(end='')\n    return y + 1\n"
    monkeypatch.setitem(linecache.cache, name, (len(cell), None, cell.splitlines(keepends=True), name))
    namespace = {"__name__": "__main__"}
    exec(compile(cell, name, "exec"), namespace)
    assert "code: y = x.sin()" in recorded(lambda: eager(namespace["cell"])(torch.ones(1)), dump)
    assert f"`{name}:1`" in index_of(dump)
    full_code = text_of(dump, "full_code_for_cell_0.py")
    assert f"# {name}:3: print(end='')" in full_code
    # Earlier, Dynamo gives all of a resume function's transformed code the line of the break.
    assert (f"# {name}:4: return y + 1" in full_code) != before_torch("2.10")
