"""How inference servers such as vLLM and SGLang use a recording."""

import contextlib
import glob

import pytest
import torch
from recording.programs import branch, eager
from support import history_of, index_of, names, python, text_of, write
from torch._dynamo import convert_frame
from torch._dynamo.utils import lazy_format_graph_code

import torchglass
from torchglass import prepare_debug

pytestmark = pytest.mark.filterwarnings("error:torchglass")


def test_one_function_enters_and_the_running_graph_leaves(dump):
    monitors = []

    def start_monitoring():
        monitors.append(prepare_debug(str(dump)))
        monitors[0].__enter__()

    def backend(graph, inputs):
        def run(*tensors):
            while monitors:
                monitors.pop().__exit__(None, None, None)
            return graph(*tensors)

        return run

    start_monitoring()
    assert torch.compile(lambda x: x + 1, backend=backend, fullgraph=True)(torch.ones(1)) == 2
    eager(branch)(torch.ones(1), torch.ones(1))
    assert len(history_of(dump).transformed) == 1 and history_of(dump).end


def test_a_block_that_is_never_left_ends_with_the_process(tmp_path):
    source = """
        import torch, torchglass
        torchglass.prepare_debug("dump").__enter__()
        torch.compile(lambda x: x + 1, backend="eager")(torch.ones(1))
    """
    run = python(write(tmp_path / "serve.py", source), cwd=tmp_path)
    assert run.returncode == 0, run.stderr
    assert len(history_of(tmp_path / "dump").transformed) == 1 and history_of(tmp_path / "dump").end


@pytest.mark.parametrize("run_source", [False, True])
@pytest.mark.parametrize("theirs_first", [False, True])
def test_a_hook_decompiles_keeps_and_installs_the_code(dump, theirs_first, run_source):
    class Model(torch.nn.Module):
        def forward(self, x):
            return x * 2 + 1

    kept, sources, calls = [], [], []

    def keep(original, code):
        kept.append(code)
        sources.append(torchglass.decompile(code))

    def backend(graph, inputs):
        return lambda *tensors: calls.append(1) or graph(*tensors)

    model = Model()
    with contextlib.ExitStack() as stack:
        steps = [lambda: prepare_debug(dump, run_source=run_source), lambda: convert_frame.register_bytecode_hook(keep)]
        for step in reversed(steps) if theirs_first else steps:
            stack.enter_context(step())
        torch.compile(model.forward, backend=backend, fullgraph=True)(torch.ones(2))
    (Model.forward.__code__,) = kept
    assert model.forward(torch.zeros(2)).tolist() == [1, 1]
    assert len(calls) == 2
    assert "__compiled_fn_" in sources[0] and "UNVERIFIED" not in sources[0]
    assert [frame.unverified for frame in history_of(dump).transformed] == [None]


def test_a_graph_that_is_formatted_and_discarded_is_dumped_under_its_name(dump):
    def backend(graph, inputs):
        torch._dynamo.utils.lazy_format_graph_code("before split", graph)
        next(node for node in graph.graph.nodes if node.target == "sin").target = "cos"
        graph.recompile()
        lazy_format_graph_code("after split", graph)  # Imported before the block.
        lazy_format_graph_code(name="after split", gm=graph)
        return graph.forward

    relu = torch.fx.symbolic_trace(torch.nn.ReLU())
    with prepare_debug(dump):
        torch.compile(lambda x: x.sin(), backend=backend)(torch.ones(1))
        formatted = lazy_format_graph_code("../outside", relu, 7)
    assert "../outside 7" in str(formatted)
    (graph,) = history_of(dump).transformed[0].graphs
    assert "_.sin()" in text_of(dump, f"{graph}.before_split.0.py")
    assert "_.cos()" in text_of(dump, f"{graph}.after_split.0.py")
    assert "relu" in text_of(dump, "__compiled_fn_other.___outside.0.py")
    assert f"{graph}.after_split.1.py" in index_of(dump)

    recorded = names(dump)
    lazy_format_graph_code("too late", relu)
    assert names(dump) == recorded


def test_formatting_what_is_no_graph_does_not_raise(dump):
    with pytest.warns(RuntimeWarning, match="lazy_format_graph_code"), prepare_debug(dump):
        lazy_format_graph_code("nothing", None)


def test_the_globs_of_their_tests(dump):
    with prepare_debug(dump):
        torch.compile(lambda x: x + 1, backend="aot_eager")(torch.ones(1))
    for pattern in ("__transformed_code*.py", "__compiled_fn*Captured*.py", "__compiled_fn*Forward_graph*.py"):
        assert len(glob.glob(str(dump / pattern))) == 1
