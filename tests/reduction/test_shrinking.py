"""What is left of a graph with a planted fault."""

import pytest
import torch
from reduction.programs import Reduced, backend, captured
from torch._functorch import config as autograd_config

from torchglass.reduction import verdicts
from torchglass.reproduction.inputs import Listed

pytestmark = pytest.mark.slow

SUBGRAPHS = """
from torch.utils.checkpoint import checkpoint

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
AFTER_ANOTHER = "node.target == 'asinh' and node.args[0].op != 'placeholder'"


@pytest.mark.parametrize(
    ("part", "is_alone"), [("checkpointed", True), ("forward", True), ("backward", False), ("branch", False)]
)
def test_a_fault_inside_a_subgraph_is_reduced(tmp_path, part, is_alone):
    parts = dict.fromkeys(("checkpointed", "forward", "backward", "branch"), "sin") | {part: "asinh"}
    reduced = Reduced(tmp_path, SUBGRAPHS.format(**parts))
    assert "asinh" in reduced.text and "torch.utils.checkpoint" not in reduced.text
    assert (
        len(reduced.script.operations) == 1 and "def fwd" not in reduced.text and "cond_" not in reduced.text
    ) == is_alone
    assert "not close" in reduced.error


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
    program = f"""
        step = torch.compile(lambda x: (x * 2).asinh() + 1, backend=faulty, dynamic=True)
        for x in {inputs}:
            step(x)
        """
    assert len(Reduced(tmp_path, program, backend(fault, AFTER_ANOTHER)).script.operations) == 2


def test_the_sizes_of_an_lstm_still_fit_together(tmp_path):
    program = """
        torch._dynamo.config.allow_rnn = True
        lstm, head = torch.nn.LSTM(12, 20, batch_first=True), torch.nn.Linear(20, 3)
        torch.compile(lambda x: head(lstm(x)[0]), backend=faulty)(torch.randn(6, 7, 12))
        """
    reduced = Reduced(tmp_path, program, backend("raise KeyError('no lowering')", "node.target is torch.lstm"))
    (lstm,) = reduced.script.operations
    shapes = [reduced.script.inputs[name].shape for name in lstm.operands]
    assert shapes == [(2, 2, 2), (1, 2, 2), (1, 2, 2), (8, 2), (8, 2), (8,), (8,)]


def test_a_size_changes_in_the_arguments_and_the_indices_too(tmp_path):
    program = """
        step = torch.compile(lambda table, ids: table[ids].view(5, 6, 4).asinh(), backend=faulty)
        step(torch.randn(100, 24), torch.tensor([99, 3, 50, 7, 0]))
        """
    where = "node.target == 'asinh' and getattr(node.args[0], 'target', '') == 'view' and '[' in graph.code"
    script = Reduced(tmp_path, program, backend(where=where)).script
    table, ids = script.inputs.values()
    assert (table.shape[0], ids.shape, ids.high) == (2, (2,), 1) and table.shape[1] < 24


def test_a_gradient_that_is_left_out_is_a_fault(tmp_path):
    program = """
        weight = torch.ones(3, requires_grad=True)
        torch.compile(lambda x: (x * weight.clone() / 1e6).sum(), backend=faulty)(torch.ones(3, requires_grad=True))
        """
    reduced = Reduced(tmp_path, program, backend("node.target = 'detach'", "node.target == 'clone'"))
    assert reduced.verdict.kind == verdicts.MISSING and "x0.grad is None under torch.compile" in reduced.error


def test_a_gradient_that_eager_does_not_have_is_a_fault(tmp_path):
    program = "torch.compile(lambda x: x.detach() * 2, backend=faulty)(torch.ones(3, requires_grad=True))"
    reduced = Reduced(tmp_path, program, backend("node.target = 'clone'", "node.target == 'detach'"))
    assert "x0.grad is None only without torch.compile" in reduced.error


def test_small_probabilities_that_are_wrong_are_a_fault(tmp_path):
    program = "torch.compile(lambda x: (x / 9).softmax(-1), backend=faulty)(torch.randn(2, 8000))"
    reduced = Reduced(tmp_path, program, backend("node.args = (node.args[0], 0)", "node.target == 'softmax'"))
    assert "not close" in reduced.error
    flips = "import torch\ndef faulty(graph, inputs):\n    return lambda *x: [y.flip(-1) for y in graph(*x)]"
    (folder := tmp_path / "flipped").mkdir()
    assert captured(folder, program, flips).first_failing().verdict.kind == verdicts.WRONG


def test_a_graph_with_an_operator_that_inductor_defines_is_tried(tmp_path):
    program = """
        import torch._inductor.inductor_prims
        torch.compile(lambda x: torch.ops.prims.fma.default(x, x, x).asinh(), backend=faulty)(torch.ones(3))
        """
    text = Reduced(tmp_path, program, backend(where=AFTER_ANOTHER)).text
    assert "import torch._inductor.inductor_prims\n" in text and "torch.ops.prims.fma" in text


def test_the_few_real_values_that_matter_are_spelled_out(tmp_path):
    program = """
        x = torch.rand(30, 50)
        x[17, 41] = float("inf")
        torch.compile(lambda x: x.clone() + 1, backend=faulty)(x)
        """
    reduced = Reduced(tmp_path, program, backend("node.target = 'nan_to_num'", "node.target == 'clone'"))
    (given,) = reduced.script.inputs.values()
    assert (
        isinstance(given, Listed)
        and given.shape == (2, 2)
        and "float('inf')" in reduced.text
        and not reduced.script.stored
    )


def test_values_that_are_too_many_to_spell_go_into_a_file_without_their_data_set(tmp_path):
    backends = """
        import torch
        def faulty(graph, inputs):
            return lambda x: [x * 0] if x.numel() > 90 and (x.diff() > 0).all() else graph(x)
        """
    program = "torch.compile(torch.sin, backend=faulty)(torch.arange(1e5)[500:600])"
    assert Reduced(tmp_path, program, backends).script.stored
    assert (tmp_path / "reduced.pt").stat().st_size < 4000


def test_inputs_that_share_memory_stay_so_without_a_file(tmp_path):
    backends = "def faulty(graph, inputs):\n    return lambda first, *rest: graph(first, *(x.clone() for x in rest))"
    program = """
        x = torch.randn(9)
        torch.compile(lambda a, b: (a.add_(1), b * 2)[1], backend=faulty)(x[:6], x[3:])
        """
    reduced = Reduced(tmp_path, program, backends)
    assert reduced.text.count("_memory.as_strided(") == 2 and not reduced.script.stored


def test_a_block_that_switches_autocast_goes_as_a_whole(tmp_path):
    program = """
        def step(x):
            with torch.autocast("cpu"), torch.no_grad():
                y = (x @ x).asinh()
            return y + x
        torch.compile(step, backend=faulty)(torch.randn(4, 4))
        """
    assert [each.template for each in Reduced(tmp_path, program).script.operations] == ["{}.asinh"]


@pytest.mark.parametrize("step", ["vmap(lambda row: row.asinh())(x) + 1", "vmap(torch.cos)(x).asinh()"])
def test_a_fault_inside_or_after_a_transform_is_reduced(tmp_path, step):
    reduced = Reduced(tmp_path, f"torch.compile(lambda x: torch.{step}, backend=faulty)(torch.randn(4, 3))")
    assert "not close" in reduced.error and ("row" in step or len(reduced.script.operations) == 1)


@pytest.mark.parametrize(
    "step",
    ["torch.empty(9999).add(x[0])", "x.bfloat16().cumsum(0).softmax(0)", "torch.dropout(x, 0.5, True)"],
    ids=["unwritten memory", "rounding", "dropout"],
)
def test_what_may_differ_honestly_is_no_fault(tmp_path, step):
    backends = """
        import torch
        def faulty(graph, inputs):
            for node in graph.graph.nodes:
                if node.target is torch.empty:
                    node.target = torch.randn
                if node.target == "bfloat16":
                    node.target = "float"
            graph.recompile()
            return lambda x: [y.bfloat16() if "float" in graph.code else y for y in graph(x)]
        """
    selection = captured(tmp_path, f"torch.compile(lambda x: {step}, backend=faulty)(torch.randn(64))", backends)
    assert selection.first_failing() is None and selection.agreed == 1


@pytest.mark.skipif(not hasattr(autograd_config, "backward_pass_autocast"), reason="needs that setting")
def test_a_fault_that_the_program_avoids_by_a_setting_is_not_found(tmp_path):
    program = """
        import torch._functorch.config
        torch._functorch.config.backward_pass_autocast = "off"
        def project(x, weight):
            with torch.autocast("cpu", enabled=False):
                return x @ weight
        with torch.autocast("cpu"):
            torch.compile(project, backend="aot_eager")(torch.randn(4, 4), torch.randn(4, 4, requires_grad=True))
        """
    selection = captured(tmp_path, program)
    assert selection.first_failing() is None and selection.agreed == 1


@pytest.mark.parametrize("ids", ["[5, 0, 3, 1, 4, 2]", "[[90, 7, 3], [1, 55, 2]]"])
def test_indices_that_were_distinct_stay_so(tmp_path, ids):
    program = f"""
        step = torch.compile(lambda table, ids, new: table.index_put((ids,), new), backend=faulty)
        step(torch.rand(int((ids := torch.tensor({ids})).max()) + 1), ids, torch.rand(ids.shape))
        """
    reduced = Reduced(tmp_path, program, backend("node.kwargs = dict(accumulate=True)", "node.target == 'index_put'"))
    made = eval(reduced.script.inputs["x1"].code("x1", torch.float32))
    assert "randperm" in reduced.text and len(made.unique()) == made.numel() > 1
