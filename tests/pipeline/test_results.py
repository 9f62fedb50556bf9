"""Whatever the steps, a function gives what it gives in eager mode, and a gradient is autograd's."""

import copy

import pytest
import torch
from torch.utils._pytree import tree_leaves

from torchglass.pipeline import Options

PURE = "wasteful breaks nested literal conditional mapped frozen masked by_size closure partial block project"
ALL_PASSES = (
    "inline joint_graph_passes constant_fold_uniform_value remove_noop_ops remove_assert_ops remove_redundant_views "
    "reorder_for_locality stable_sort view_to_reshape cse fold dce reinplace_inplaceable_ops"
)
PIPELINES = {
    "unresolved": {"pipeline": ["-resolve"]},
    "every pass": {"pipeline": ["!cconv"], "opt": ALL_PASSES.split(), "types": ["f32[n,3]"]},
}


def output(function, *args, **options):
    return Options(fn=function, args=args, **options).run()["output"]


def autograd(function, x, order):
    result = function(x := x.clone().requires_grad_())
    for _ in range(order):
        total = sum(leaf.sum() for leaf in tree_leaves(result) if getattr(leaf, "requires_grad", False))
        (result,) = torch.autograd.grad(total, x, create_graph=True)
    return result


@pytest.mark.parametrize("pipeline", PIPELINES)
@pytest.mark.parametrize("name", [*PURE.split(), "writes", "twins", "aliased", "net", "broken_net"])
def test_results_are_eager_modes(zoo, name, pipeline):
    function = getattr(zoo, name)
    expected = copy.deepcopy(function)(zoo.matrix.clone())
    torch.testing.assert_close(tree_leaves(output(function, zoo.matrix, **PIPELINES[pipeline])), tree_leaves(expected))


@pytest.mark.parametrize("name", [*PURE.split(), "own_backward", "broken_net"])
def test_gradients_are_autograds(zoo, name):
    function = getattr(zoo, name)
    torch.testing.assert_close(output(function, zoo.matrix, grad=1), autograd(function, zoo.matrix, 1))


@pytest.mark.parametrize(("name", "order"), [("by_size", 2), ("by_size", 3), ("breaks", 2), ("block", 2)])
def test_higher_gradients_with_a_dynamic_size(zoo, name, order):
    function = getattr(zoo, name)
    result = output(function, zoo.matrix, grad=order, types=["f32[n,3]"], pipeline=["-specialize"])
    torch.testing.assert_close(result, autograd(function, zoo.matrix, order))


@pytest.mark.parametrize(
    ("line", "result"),
    [
        ("x:cube -a 2 -ggg", "6.0"),
        ("x:cube -a 2 -gggg", "0.0"),
        ("x:cube -a 0.1 -g --scalar", repr(3 * 0.1**2)),
        ("x:cube -a 2.0 -g -p parse", "12.0"),
        ("zoo:keywords -a 2,scale=3 -g --wrt scale", "2.0"),
        ("zoo:keywords -a 2,scale=3,shift=[0,0] -g --wrt 1", "4.0"),
        ("x:hibou -a 4,7 --scalar", "11"),
        ("x:hibou -a 0.1,0.2 --scalar", "0.30000000000000004"),
        ("x:hibou -a 0.1,0.2", "0.3"),
        ("x:hibou -a 4,7 -t f64,i64 --scalar", "11.0"),
        ("zoo:branch -a [1,2],3.5 --scalar", "tensor([3.5000, 7.0000])"),
        ("zoo:keywords -a 2,scale=3", "7"),
        ("zoo:nested -a 0", "{'a': 0.0, 'b': (1.0, 3)}"),
        ("zoo:constant -a 2", "3"),
        ("zoo:swapped -a 1,2.5", "(2.5, 1)"),
        ("zoo:doubles -a 3 -gg", "8.0"),
        ("zoo:doubles -a x=3,breaks=True -g", "24.0"),
        ("zoo:powers -a 2 -g", "16.0"),
        ("zoo:positions -a [1,0] -g", "tensor([0., 0.])"),
        ("x:hibou -a zoo:pair", "11"),
        ("zoo:reshaped -a zoo:SCALE,[1,3]", "tensor([[1., 2., 3.]])"),
        ("x:cube -a zoo:reversed_array", "tensor([8, 1, 0])"),
        ("torch:cos -a 0", "1.0"),
        ("zoo:compiled -a=-5.0", "-400.0"),
        ("-f ./x.py:hibou -a ' ../programs/x.py:x1 ; 1 '", "5"),
        ("x:hibou -t ' F32 , Torch.Int64 '", "2.0"),
    ],
)
def test_run(torchglass, line, result):
    assert torchglass(f"run {line}").stdout.splitlines()[-1] == f"Result: {result}"


def test_a_gradient_that_autograd_cannot_see_is_explained(torchglass):
    result = torchglass("run zoo:constant -a 2 -g")
    assert result.stdout == "Result: 0.0\n" and "no tensor that autograd can follow" in result.stderr


@pytest.mark.filterwarnings("ignore:Converting a tensor")
def test_a_gradient_that_misses_a_python_number_is_explained(torchglass):
    assert "-g takes that for a constant" in torchglass("run zoo:with_math -a 2 -t f64 -g").stderr


def test_numpy_code_gets_arrays_and_has_a_gradient(zoo):
    torch.testing.assert_close(output(zoo.with_numpy, zoo.array), zoo.with_numpy(zoo.array))
    expected = autograd(lambda x: x.sin() * x.std(), zoo.matrix, 1)
    torch.testing.assert_close(output(zoo.with_numpy, zoo.matrix, grad=1), expected)


@pytest.mark.parametrize(("name", "dtype"), [("with_pi", torch.float64), ("project", torch.float32)])
def test_an_array_is_passed_as_the_function_needs_it(zoo, capsys, name, dtype):
    function, tensor = getattr(zoo, name), torch.tensor(zoo.array, dtype=dtype)
    result = Options(fn=function, args=[zoo.array]).run()
    torch.testing.assert_close(
        [result["output"], result["function"](-zoo.array)], [function(tensor), function(-tensor)]
    )
    assert "passing arrays as" in capsys.readouterr().err


def test_the_function_runs_once_and_its_arguments_are_copies(torchglass, zoo):
    assert torchglass("run zoo:breaks -a 1.0 -p parse").stdout.count("between") == 1
    before = zoo.matrix.clone()
    torchglass("run zoo:writes -a zoo:matrix")
    assert torch.equal(zoo.matrix, before)
    torchglass("run zoo:net -a zoo:matrix")
    assert zoo.net[1].num_batches_tracked == 1


def test_show_runs_nothing_and_needs_no_memory(show, zoo):
    assert '"f32[200000, 300000]"' in show("x:cube -t f32[200000,300000]")["resolve"]
    show("zoo:net")
    assert zoo.net[1].num_batches_tracked == 0


def test_random_numbers_are_not_merged(zoo):
    graph = Options(fn=zoo.noise, args=[[1.0, 2.0]]).run()["graph"].graph
    targets = [str(node.target) for node in graph.nodes]
    assert (sum("normal" in target for target in targets), sum("poisson" in target for target in targets)) == (2, 2)


def test_generated_code_runs_and_is_shown(torchglass, show, kernel_cache, monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(kernel_cache))
    assert torchglass("run x:hibou -a 4,7 -p !codegen -O y:subtract").output == "Result: -3\n"
    assert "cpp_fused_sub" in show("x:hibou -a 4,7 -p parse,resolve,y:subtract,codegen")["codegen"]
