"""The check `eager` names the stage and the line where compiled code differs from eager."""

import operator

import pytest
import torch
import torch.nn.functional as F
from numerics.checked import checking, exit_of, marked, place
from numerics.test_nan import after_dropout
from torch import nn
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.compile_utils import fx_graph_cse
from torch._inductor import config, lowering
from torch._inductor.compile_fx import compile_fx
from torch._inductor.decomposition import select_decomp_table

aten = torch.ops.aten


def squash(x, w):
    h = x @ w + 1
    h = torch.tanh(h)  # here
    return h.exp() * 2


def inputs(requires_grad=False):
    return torch.randn(4, 8), torch.randn(8, 8, requires_grad=requires_grad)


def retarget(graph, old, new):
    for node in graph.nodes:
        if node.target is old:
            node.target = new


def editing(edit):
    """A backend that applies `edit` to the node of `torch.tanh`."""

    def backend(module, example_inputs):
        (node,) = module.graph.find_nodes(op="call_function", target=torch.tanh)
        edit(module.graph, node)
        module.recompile()
        return module.forward

    return backend


def replace(graph, node):
    node.target = torch.sigmoid


def leave_the_old_node_behind(graph, node):
    with graph.inserting_after(node):
        node.replace_all_uses_with(graph.call_function(torch.sigmoid, node.args))


def drop(graph, node):
    node.replace_all_uses_with(node.args[0])
    graph.erase_node(node)


def scale_by_a_thousandth(graph, node):
    with graph.inserting_after(node):
        scaled = graph.call_function(operator.mul, (node, 1.001))
    node.replace_all_uses_with(scaled, lambda user: user is not scaled)


def lose_precision(graph, node):
    node.target = lambda x: x.bfloat16().tanh().float()


@pytest.mark.parametrize("edit", [replace, leave_the_old_node_behind, drop, scale_by_a_thousandth, lose_precision])
def test_a_backend_that_edits_the_graph(dump, edit):
    with checking(dump, "eager") as outcome:
        torch.compile(squash, backend=editing(edit))(*inputs())
    assert (outcome.only.kind, place(outcome.only)) == ("mismatch", marked(squash))
    assert outcome.only.summary.startswith("the backend `backend` gets `tanh` wrong: in call 1, output 0 is off")
    assert "Mismatch" in exit_of(outcome.script)


def test_the_size_of_the_error(dump):
    x, w = inputs()
    with checking(dump, "eager") as outcome:
        result = torch.compile(squash, backend=editing(replace))(x, w)
    assert f"by up to {(result - squash(x, w)).abs().max():.3g} " in outcome.only.summary


def test_an_operand_that_is_altered_for_one_reader_is_that_readers_fault(dump):
    def gated(x):
        h = x.cos()
        gate = torch.tanh(h)  # here
        return gate * h

    def sharpen(graph, node):
        with graph.inserting_before(node):
            node.update_arg(0, graph.call_function(operator.mul, (node.args[0], 1.7)))

    with checking(dump, "eager") as outcome:
        torch.compile(gated, backend=editing(sharpen))(torch.randn(4))
    assert place(outcome.only) == marked(gated)


def test_a_wrong_view(dump):
    def rows(x):
        y = x.sin()
        y = y.narrow(0, 1, 2)  # here
        return y.cos()

    def backend(module, example_inputs):
        (node,) = module.graph.find_nodes(op="call_method", target="narrow")
        node.update_arg(2, 2)
        module.recompile()
        return module

    with checking(dump, "eager") as outcome:
        torch.compile(rows, backend=backend)(torch.randn(4, 4))
    assert place(outcome.only) == marked(rows)


def test_a_view_that_is_dropped(dump):
    def scores(x):
        keys = x.sin().transpose(0, 1)  # here
        return x @ keys

    def backend(module, example_inputs):
        drop(module.graph, *module.graph.find_nodes(op="call_method", target="transpose"))
        module.recompile()
        return module

    with checking(dump, "eager") as outcome:
        torch.compile(scores, backend=backend)(torch.randn(4, 4))
    assert place(outcome.only) == marked(scores)


def in_place(graph, node):
    node.target = torch.tanh_


def test_a_write_to_what_is_still_needed_is_the_writers_fault(dump):
    def residual(x):
        h = x * 2
        branch = torch.tanh(h)  # here
        return branch + h

    with checking(dump, "eager") as outcome:
        torch.compile(residual, backend=editing(in_place))(torch.randn(4))
    assert place(outcome.only) == marked(residual)


def test_of_several_wrong_results_the_one_that_goes_astray_first_is_followed(dump):
    def pair(x):
        early = torch.tanh(x)  # here
        late = torch.tanh(x.cos())
        return late, early

    def backend(module, example_inputs):
        fast_activations(module.graph)
        module.recompile()
        return module

    with checking(dump, "eager") as outcome:
        torch.compile(pair, backend=backend)(torch.randn(4))
    assert place(outcome.only) == marked(pair)
    assert "Mismatch" in exit_of(outcome.script)


def test_a_backend_that_writes_to_an_input(dump):
    def rectify(x):
        return torch.tanh(x) + 1  # here

    with checking(dump, "eager") as outcome:
        torch.compile(rectify, backend=editing(in_place))(torch.ones(3))
    assert place(outcome.only) == marked(rectify)
    assert "`x` is off" in outcome.only.summary


def test_a_fault_that_depends_on_the_data(dump):
    def saturate(graph, node):
        node.target = lambda x: x.clamp(max=2).tanh()

    compiled = torch.compile(squash, backend=editing(saturate))
    with checking(dump, "eager") as outcome:
        for scale in (0, 0, 1, 1):
            compiled(torch.randn(4, 8) * scale, torch.randn(8, 8))
    assert place(outcome.only) == marked(squash)
    assert "in call 3," in outcome.only.summary


def test_a_backend_that_cannot_be_seen_into(dump):
    def backend(module, example_inputs):
        return lambda x, w: [torch.from_numpy(x.numpy() * 2)]

    with checking(dump, "eager") as outcome:
        torch.compile(squash, backend=backend)(*inputs())
    assert "gets the graph wrong" in outcome.only.summary
    assert outcome.only.line == marked(squash)[1] + 1


def wrong_backward(module, example_inputs):
    retarget(module.graph, aten.tanh_backward.default, aten.sigmoid_backward.default)
    module.recompile()
    return module.forward


@pytest.mark.parametrize(
    "backend",
    [
        aot_autograd(fw_compiler=lambda module, _: module.forward, bw_compiler=wrong_backward),
        editing(lambda graph, node: setattr(node, "target", lambda x: x + (x.tanh() - x).detach())),
        editing(lambda graph, node: setattr(node, "target", lambda x: x.tanh().detach().requires_grad_())),
    ],
    ids=["formula", "straight_through", "dropped"],
)
@pytest.mark.filterwarnings("ignore:Your compiler for AOTAutograd")
def test_a_wrong_gradient(dump, backend, request):
    with checking(dump, "eager") as outcome:
        torch.compile(squash, backend=backend)(*inputs(requires_grad=True)).sum().backward()
    assert "the gradient of `w`" in outcome.only.summary
    if "dropped" not in request.node.name:
        assert place(outcome.only) == marked(squash)
        assert "the backward of `tanh`" in outcome.only.summary
    assert "Mismatch" in exit_of(outcome.script)


def unstable(graph, node):
    node.target = lambda x: ((2 * x).exp() - 1) / ((2 * x).exp() + 1)


def test_with_both_checks_a_nan_of_compiled_code_is_explained_once(dump):
    with checking(dump, ("nan", "eager")) as outcome:
        torch.compile(squash, backend=editing(unstable))(torch.full((4, 8), 20.0), torch.ones(8, 8))
    mismatch, nonfinite = outcome.findings
    assert (mismatch.kind, nonfinite.kind) == ("mismatch", "nonfinite")
    assert place(mismatch) == place(nonfinite) == marked(squash)
    assert (nonfinite.summary, len(nonfinite.details)) == ("only the compiled code has 32 NaN in output 0", 0)


def test_a_nan_that_only_compiled_code_has(dump):
    with checking(dump, "nan") as outcome:
        torch.compile(squash, backend=editing(unstable))(torch.full((4, 8), 20.0), torch.ones(8, 8))
    assert (outcome.only.kind, place(outcome.only)) == ("nonfinite", marked(squash))
    assert outcome.only.summary.endswith("output 0 has 32 NaN, where eager's has none")


def fast_activations(graph):
    retarget(graph, aten.tanh.default, aten.sigmoid.default)
    retarget(graph, torch.tanh, torch.sigmoid)


@pytest.mark.parametrize(
    ("hook", "group"),
    [
        ("pre_grad_custom_pass", "pre-grad"),
        ("joint_custom_post_pass", "joint-graph"),
        ("post_grad_custom_pre_pass", "post-grad"),
    ],
)
def test_a_custom_pass(dump, inductor, hook, group):
    with checking(dump, "eager") as outcome:
        torch.compile(squash, options={hook: fast_activations})(*inputs())
    assert place(outcome.only) == marked(squash)
    assert outcome.only.summary.startswith(f"Inductor's {group} pass `fast_activations` gets `tanh` wrong")
    assert hook in outcome.only.fix
    assert "Mismatch" in exit_of(outcome.script)


def test_a_pass_that_spoils_only_the_backward_of_a_dynamic_graph(dump, inductor):
    def product(x, w):
        h = x @ w
        return h @ w.T  # here

    def forgets_to_transpose(graph):
        if any("tangent" in node.name for node in graph.find_nodes(op="placeholder")):
            node = graph.find_nodes(op="call_function", target=aten.mm.default)[0]
            with graph.inserting_before(node):
                node.update_arg(1, graph.call_function(aten.permute.default, (node.args[1], [1, 0])))

    with checking(dump, "eager") as outcome, config.patch(post_grad_custom_pre_pass=forgets_to_transpose):
        x = torch.randn(4, 8, requires_grad=True)
        torch._dynamo.mark_dynamic(x, 0)
        torch.compile(product)(x, torch.randn(8, 8)).sum().backward()
    assert "`forgets_to_transpose` gets the backward of" in outcome.only.summary
    assert place(outcome.only) == marked(product)


def test_a_backend_that_edits_the_graph_and_then_calls_inductor(dump, inductor):
    def backend(module, example_inputs):
        fast_activations(module.graph)
        module.recompile()
        return compile_fx(module, example_inputs)

    with checking(dump, "eager") as outcome:
        torch.compile(squash, backend=backend)(*inputs())
    assert place(outcome.only) == marked(squash)
    assert outcome.only.summary.startswith("the backend `backend` gets `tanh` wrong")


@pytest.fixture
def uncached(inductor):
    """The cache knows nothing of decompositions and lowerings, so a wrong one would outlive its test."""
    with config.patch(fx_graph_cache=False):
        yield


def test_a_wrong_decomposition(dump, uncached, monkeypatch):
    monkeypatch.setitem(select_decomp_table(), aten.tanh.default, torch.sigmoid)
    with checking(dump, "eager") as outcome:
        torch.compile(squash)(*inputs())
    assert place(outcome.only) == marked(squash)
    assert outcome.only.summary.startswith("a decomposition that AOTAutograd applies gets `tanh` wrong")


def test_a_wrong_lowering(dump, uncached):
    with pytest.MonkeyPatch.context() as patch, checking(dump, "eager") as outcome:
        patch.setitem(lowering.lowerings, aten.tanh.default, lowering.lowerings[aten.sigmoid.default])
        torch.compile(squash)(*inputs())
    assert place(outcome.only) == marked(squash)
    assert outcome.only.summary.startswith("Inductor's generated code gets `tanh` wrong")
    assert "Mismatch" in exit_of(outcome.script)  # Though the lowering is gone.


def test_a_custom_operator_with_a_wrong_fake(dump):
    # Not at the top: other tests import this module again, and PyTorch can crash on an operator that was redefined.
    @torch.library.custom_op("torchglass_tests::halve", mutates_args=())
    def halve(x: torch.Tensor) -> torch.Tensor:
        return x[: len(x) // 2].clone()

    halve.register_fake(torch.empty_like)

    def mean_of_half(x):
        half = halve(x)  # here
        return half.mean()

    decomposing = aot_autograd(
        fw_compiler=lambda module, _: torch._functorch.aot_autograd.make_boxed_func(module.forward),
        decompositions={aten.mean.default: lambda x: x.sum() / x.numel()},
    )
    with checking(dump, "eager") as outcome:
        torch.compile(mean_of_half, backend=decomposing)(torch.ones(8))
    assert place(outcome.only) == marked(mean_of_half)
    assert outcome.only.summary.startswith("the fake implementation of `halve`")
    assert "It promises torch.float32 [8], and the operator returns torch.float32 [4]." in outcome.only.details


def test_a_custom_operator_that_writes_without_declaring_it(dump):
    library = torch.library.Library("torchglass_tests", "FRAGMENT")
    library.define("bump(Tensor x) -> Tensor")
    library.impl("bump", lambda x: x.add_(1).clone(), "CPU")
    library.impl("bump", torch.empty_like, "Meta")

    def bumped(x):
        h = x * 2
        before = h.sin()
        copy = torch.ops.torchglass_tests.bump(h)  # here
        return before + h.sin() + copy

    def merging_equal_calls(module, example_inputs):
        return torch._functorch.aot_autograd.make_boxed_func(torch.fx.GraphModule(module, fx_graph_cse(module.graph)))

    with checking(dump, "eager") as outcome:
        torch.compile(bumped, backend=aot_autograd(fw_compiler=merging_equal_calls))(torch.randn(4))
    assert place(outcome.only) == marked(bumped)
    assert outcome.only.summary.startswith("the schema of `bump` misleads the compiler")
    assert "Mismatch" in exit_of(outcome.script)


def test_an_honest_fusion_in_bfloat16_is_no_finding(dump, inductor):
    def fused(x, w):
        h = F.gelu(x @ w + 3) * x
        h = h - h.mean(-1, keepdim=True)
        return h, h.argmax(-1), h.sum(), h.square().mean()

    compiled, differed = torch.compile(fused), False
    with checking(dump, ("nan", "eager")) as outcome:
        for _ in range(10):
            x, w = torch.randn(32, 32).bfloat16(), torch.randn(32, 32).bfloat16().requires_grad_()
            results = compiled(x, w)
            results[-1].backward()
            differed |= not torch.equal(results[0], fused(x, w)[0])
    assert differed
    assert (outcome.findings, outcome.notes) == ([], [])


def test_a_fault_in_bfloat16_is_one(dump):
    with checking(dump, "eager") as outcome:
        torch.compile(squash, backend=editing(replace))(*(tensor.bfloat16() for tensor in inputs()))
    assert place(outcome.only) == marked(squash)


def test_an_error_of_four_percent_after_two_layers_in_bfloat16_is_one(dump):
    def backend(module, example_inputs):
        return lambda *inputs: [output * 1.04 for output in module(*inputs)]

    net = nn.Sequential(nn.Linear(32, 64), nn.GELU(), nn.Linear(64, 32)).bfloat16()
    with checking(dump, "eager") as outcome:
        torch.compile(lambda x: net(x), backend=backend)(torch.randn(6, 4, 32).bfloat16())
    assert outcome.only.kind == "mismatch"


def test_random_numbers_are_shared_where_they_can_be(dump):
    def noisy(x, w):
        return squash(F.dropout(x, 0.5) + torch.rand_like(x), w)

    with checking(dump, "eager") as outcome:
        torch.compile(noisy, backend="aot_eager")(*inputs(requires_grad=True)).sum().backward()
        torch.compile(noisy, backend=editing(replace))(*inputs())
    assert (place(outcome.only), outcome.notes) == (marked(squash), [])
    assert "Mismatch" in exit_of(outcome.script)


def test_inductors_own_random_numbers_are_not_compared(dump, inductor):
    with checking(dump, "eager") as outcome:
        torch.compile(after_dropout)(torch.ones(4, 4))
    (note,) = outcome.notes
    assert "of after_dropout" in note and "not compared with eager: it draws random numbers" in note
    assert not outcome.findings


def outputs_that_feed_each_other(x, linear):
    h = linear(x)
    return h, h.tanh(), h[0], h.sum()


def writes_to_its_input(x, linear):
    return (linear(x.mul_(2)),)


def leaves_memory_unwritten(x, linear):
    rows = torch.empty(100, 4)
    rows[:2] = linear(x)[0]
    return (rows,)


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
@pytest.mark.parametrize("function", [outputs_that_feed_each_other, writes_to_its_input, leaves_memory_unwritten])
def test_gradients_are_told_apart_from_what_the_program_adds(dump, function, backend):
    linear, leaf = nn.Linear(4, 4), torch.randn(3, 2, 4, requires_grad=True)
    with checking(dump, "eager") as outcome:
        for step in range(2):
            x = leaf.sin()
            outputs = torch.compile(function, backend=backend)(x, linear)
            loss = sum(output.flatten()[:8].cos().sum() for output in outputs[step:]) + x.sum()
            torch.autograd.grad(loss, leaf, retain_graph=True)
            loss.backward()
    assert (outcome.findings, outcome.notes) == ([], [])


def test_the_program_may_write_to_an_output_that_is_a_view(dump):
    linear = nn.Linear(4, 4)
    with checking(dump, "eager") as outcome:
        output = torch.compile(lambda x: linear(x).transpose(0, 1)[1:], backend="eager")(torch.randn(3, 2, 4))
        output.relu_().square().sum().backward()
    assert (outcome.findings, outcome.notes) == ([], [])
