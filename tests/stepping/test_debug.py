"""`debug()`, seen from inside the process."""

import bdb
import contextlib
import io
import operator
import pdb
import sys

import pytest
import torch
from recording.programs import branch, eager
from stepping.dumps import files_run, only, rows_of, said_to_run
from support import index_of, text_of
from torch._dynamo import convert_frame, eval_frame
from torch._dynamo.utils import counters

from torchglass import debug, prepare_debug


def call_branch():
    return eager(branch)(torch.zeros(1), torch.ones(1)).item()


def transformed(names):
    return {name for name in names if name.startswith("__transformed")}


def test_quitting_at_the_pause_undoes_the_swap(dump, monkeypatch):
    with prepare_debug(dump):
        call_branch()
    debugger = pdb.Pdb(stdin=io.StringIO("quit\n"), stdout=io.StringIO(), nosigint=True, readrc=False)
    debugger.use_rawinput = False
    monkeypatch.setattr(sys, "breakpointhook", debugger.set_trace)
    with pytest.raises(bdb.BdbQuit), debug():
        call_branch()
    assert files_run(call_branch, dump) == (1, set())


def test_the_source_runs_inside_the_block_only(dump, capsys):
    with prepare_debug(dump):
        call_branch()
    files = said_to_run(dump)
    assert len(files) == 4
    patched = [convert_frame.CatchErrorsWrapper.__call__, *vars(eval_frame).values()]
    names, frames = set(branch.__globals__), dict(counters["frames"])
    assert files_run(call_branch, dump) == (1, set())
    with pytest.raises(KeyError), debug():
        assert files_run(call_branch, dump) == (1, files)
        with debug():
            assert files_run(call_branch, dump) == (1, files)
        assert files_run(call_branch, dump) == (1, files)
        raise KeyError
    assert files_run(call_branch, dump) == (1, set())
    assert (set(branch.__globals__), dict(counters["frames"])) == (names, frames)
    assert list(map(id, patched)) == list(
        map(id, [convert_frame.CatchErrorsWrapper.__call__, *vars(eval_frame).values()])
    )
    announcement = capsys.readouterr().err
    assert all(f"  {dump / file}\n" in announcement for file in files)


def test_breakpoint_is_called_from_the_users_frame(dump, monkeypatch):
    callers = []
    monkeypatch.setattr(sys, "breakpointhook", lambda: callers.append(sys._getframe(1)))
    with debug():
        assert callers == [sys._getframe()]
    with contextlib.ExitStack() as stack:
        assert stack.enter_context(debug()) is None
    assert len(callers) == 2


def test_with_nothing_recorded_it_says_what_to_do(dump, capsys):
    with debug():
        pass
    assert "First call the compiled function inside `with torchglass.prepare_debug" in capsys.readouterr().err


def test_source_that_runs_already_is_listed(dump, capsys):
    with prepare_debug(dump, run_source=True):
        call_branch()
    with debug():
        assert len(files_run(call_branch, dump)[1]) == 4
    assert capsys.readouterr().err.count(f"  {dump}") == 4


@pytest.mark.parametrize("run_source", [False, True])
def test_unverified_source_says_so_and_never_runs(dump, capsys, run_source):
    scope = {"no source can spell this": torch.ones(1)}
    exec("def shifted(x):\n    return x + offset", scope)
    function = scope["shifted"]
    function.__code__ = function.__code__.replace(co_names=("no source can spell this",))

    def call():
        return eager(function)(torch.ones(1)).item()

    with pytest.warns(RuntimeWarning, match="UNVERIFIED") as caught, prepare_debug(dump, run_source=run_source):
        assert call() == 2
    assert len([warning for warning in caught if "torchglass" in str(warning.message)]) == 1
    assert text_of(dump, "__transformed_code_*").startswith("# UNVERIFIED: ")
    assert "does not run" in text_of(dump, "__transformed_code_*").partition("def ")[0]
    assert "\n# UNVERIFIED: " in text_of(dump, "full_code_*")
    assert "1 compiled frame of 1 function, 1 UNVERIFIED" in index_of(dump)
    with debug():
        assert files_run(call, dump) == (2, {only(dump, "*Captured*").name})
    assert "takes no breakpoints: its text is unverified" in capsys.readouterr().err


def test_each_variant_keeps_its_own_guards_and_new_ones_still_compile(dump, capsys):
    def scale(x, name):
        return x * len(name)

    def call(name):
        result, files = files_run(lambda: eager(scale)(torch.ones(1), name).item(), dump)
        return result, transformed(files)

    call("unrecorded")
    with prepare_debug(dump):
        eager(scale)(torch.ones(1), "a"), eager(scale)(torch.ones(1), "bb")
    with debug():
        assert call("a") == (1, {"__transformed_code_0_for_scale.py"})
        assert call("bb") == (2, {"__transformed_code_1_for_scale.py"})
        assert call("unrecorded") == (10, set())
        assert eager(scale)(torch.ones(1), "new") == 3
    assert capsys.readouterr().err.count("scale compiled a variant that no recording saw") == 1


def test_what_is_recorded_inside_the_block_is_swapped_in_too(dump):
    with debug(), prepare_debug(dump):
        first, second = files_run(call_branch, dump), files_run(call_branch, dump)
    assert (first, second) == ((1, said_to_run(dump) - transformed(said_to_run(dump))), (1, said_to_run(dump)))
    assert files_run(call_branch, dump) == (1, set())


def test_the_source_runs_where_dynamo_may_not_compile(dump):
    with prepare_debug(dump):
        call_branch()
    with torch.compiler.set_stance("eager_on_recompile"), debug():
        assert files_run(call_branch, dump) == (1, said_to_run(dump))


def test_a_reset_inside_the_block_ends_the_swap(dump):
    with prepare_debug(dump):
        call_branch()
    with debug():
        call_branch()
        torch.compiler.reset()
        assert files_run(call_branch, dump) == files_run(call_branch, dump) == (1, set())


def train(function, *arguments):
    x = torch.linspace(-1, 2, 4, requires_grad=True)
    result = function(x, *arguments)
    result.sum().backward()
    return result.tolist(), x.grad.tolist()


def test_a_backward_that_first_runs_inside_the_block_takes_breakpoints(dump):
    compiled = torch.compile(lambda x: x.sin(), backend="aot_eager")
    with prepare_debug(dump):
        compiled(torch.ones(4, requires_grad=True))
    with debug():
        assert files_run(lambda: train(compiled), dump) == (train(torch.sin), said_to_run(dump))
    assert only(dump, "*Backward*").name in said_to_run(dump)
    assert files_run(lambda: train(compiled), dump)[1] == set()


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
def test_the_branches_of_a_cond_run_from_the_file_too(dump, backend):
    compiled = torch.compile(lambda x: torch.cond(x.sum() > 0, torch.sin, lambda y: y * y, (x,)), backend=backend)
    with prepare_debug(dump):
        expected = compiled(-torch.ones(1)).item()
    file = dump / max(said_to_run(dump) - transformed(said_to_run(dump)))
    assert file.read_text().count("def forward") == 3
    file.write_text(file.read_text().replace("return (mul,)", "return (mul + 1,)"))
    with debug():
        assert compiled(-torch.ones(1)).item() == expected + 1


def test_graphs_that_pytorch_would_interpret_run_from_the_file_too(dump):
    class Triple(torch.autograd.Function):
        forward = staticmethod(lambda context, x: x * 3)
        backward = staticmethod(lambda context, gradient: gradient * 3)

    def nested(x):
        return Triple.apply(torch.utils.checkpoint.checkpoint(lambda y: y * 2, x, use_reentrant=False))

    compiled = torch.compile(nested, backend="eager", fullgraph=True)
    with prepare_debug(dump):
        assert train(compiled) == train(lambda x: x * 6)
    file = only(dump, "*Captured*")
    file.write_text(file.read_text().replace(" * 2;", " * 4;").replace(" * 3;", " * 5;"))
    with debug():
        assert train(compiled) == train(lambda x: x * 20)
    assert train(compiled) == train(lambda x: x * 6)


def test_a_graph_that_the_backend_changed_gets_a_file_that_runs(dump):
    def sine_to_cosine(graph, inputs):
        (node,) = graph.graph.find_nodes(op="call_method", target="sin")
        node.target = "cos"
        graph.recompile()
        return graph.forward

    compiled = torch.compile(lambda x: x.sin(), backend=sine_to_cosine)
    with prepare_debug(dump):
        compiled(torch.zeros(1))
    captured, final = only(dump, "*Captured*"), only(dump, "*Final_graph*")
    assert (rows_of(dump)[captured.name], rows_of(dump)[final.name]) == ("no", "up to the backend")
    assert f"# This file does not run: {final.name} does." in captured.read_text()
    with debug():
        assert files_run(lambda: compiled(torch.zeros(1)).item(), dump) == (1, said_to_run(dump))


def test_a_forward_that_aotautograd_changed_after_reporting_it(dump):
    compiled = torch.compile(lambda x, scale: x * scale, backend="aot_eager", dynamic=True)
    with prepare_debug(dump):
        compiled(torch.ones(2), 1.5)
    assert rows_of(dump)[only(dump, "*Final_graph*").name] == "in debug()"
    with debug():
        assert files_run(lambda: compiled(torch.ones(2), 2.5).tolist(), dump) == ([2.5, 2.5], said_to_run(dump))


def test_equal_pieces_of_a_split_graph_each_run_from_their_own_file(dump):
    def twice_over(graph, inputs):
        """The shape that DistributedDataParallel gives to a model of equal layers."""
        pieces, whole = {name: torch.nn.Module() for name in ("first", "second")}, torch.fx.Graph()
        values = (whole.placeholder("x"),)
        for name, piece in pieces.items():
            piece.forward = torch._dynamo.lookup_backend("aot_eager")(graph, inputs)
            values = (whole.call_function(operator.getitem, (whole.call_module(name, values), 0)),)
        whole.output(values)
        return torch.fx.GraphModule(pieces, whole)

    compiled = torch.compile(lambda x: x.sin(), backend=twice_over)
    with prepare_debug(dump):
        expected = train(compiled)
    assert len(said_to_run(dump)) == 5
    with debug():
        assert files_run(lambda: train(compiled), dump) == (expected, said_to_run(dump))
