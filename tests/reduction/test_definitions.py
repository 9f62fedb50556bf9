"""A script gets the program's operators, subclasses and backends, and runs none of its other statements."""

import pytest
from reduction.programs import Reduced, backend, captured
from support import write

pytestmark = pytest.mark.slow

AFTER_ANOTHER = backend(where="node.target == 'asinh' and node.args[0].op != 'placeholder'")
DECLARED = """
FACTOR = 2
def scaled(x):
    return x * FACTOR
@torch.library.custom_op("mine::double", mutates_args=())
def double(x: torch.Tensor) -> torch.Tensor:
    return scaled(x)
@double.register_fake
def _(x):
    return torch.empty_like(x)
double.register_autograd(lambda ctx, gradient: double(gradient))
"""
DEFINED = """
library = torch.library.Library("mine", "FRAGMENT")
library.define("triple(Tensor x) -> Tensor")
library.impl("triple", lambda x: x * 3, "CPU")
torch.library.register_fake("mine::triple", lambda x: torch.empty_like(x))
"""


def test_custom_operators_are_imported_while_the_script_needs_them(tmp_path):
    write(tmp_path / "declared.py", f"import torch{DECLARED}")
    write(tmp_path / "defined.py", f"import torch{DEFINED}")
    program = """
        import declared, defined
        torch.compile(lambda x: declared.double(torch.ops.mine.triple(x).asinh()), backend=faulty)(torch.ones(3))
        """
    reduced = Reduced(tmp_path, program, AFTER_ANOTHER)
    assert len(reduced.script.operations) == 2 and "not close" in reduced.error
    assert "import defined" in reduced.text and "import declared" not in reduced.text


@pytest.mark.parametrize(
    ("step", "kept", "dropped"),
    [
        ("torch.ops.mine.triple(double(x).asinh())", "register_autograd", "triple(Tensor"),
        ("double(torch.ops.mine.triple(x).asinh())", "triple(Tensor", "FACTOR"),
    ],
    ids=["declared", "defined"],
)
def test_custom_operators_of_the_main_file_are_copied(tmp_path, step, kept, dropped):
    program = f"{DECLARED}{DEFINED}print('training')\ntorch.compile(lambda x: {step}, backend=faulty)(torch.ones(3))"
    reduced = Reduced(tmp_path, program, AFTER_ANOTHER)
    assert kept in reduced.text and dropped not in reduced.text and "training" not in reduced.text
    assert "not close" in reduced.error


SUBCLASS = """
from torch.utils._pytree import tree_map_only

class Tagged(torch.Tensor):
    def __new__(cls, inner, tag):
        return torch.Tensor._make_wrapper_subclass(cls, inner.shape, inner.stride(), dtype=inner.dtype)

    def __init__(self, inner, tag):
        self.inner, self.tag = inner, tag

    def __tensor_flatten__(self):
        return ["inner"], self.tag

    @staticmethod
    def __tensor_unflatten__(parts, tag, shape, strides):
        return Tagged(parts["inner"], tag)

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        result = op(*tree_map_only(Tagged, lambda x: x.inner, args), **kwargs or {})
        return tree_map_only(torch.Tensor, lambda x: Tagged(x, "made"), result)

torch.compile(lambda x: (x * 2).asinh() + 1, backend=faulty)(Tagged(torch.randn(5, 6), "given"))
"""


@pytest.mark.parametrize("is_needed", [True, False])
def test_a_subclass_stays_only_if_the_fault_needs_it(tmp_path, is_needed):
    where = "node.target == 'asinh'" + (" and hasattr(inputs[0], 'tag')" if is_needed else "")
    reduced = Reduced(tmp_path, SUBCLASS, backend(where=where))
    assert ("class Tagged" in reduced.text) == is_needed and "torch.randn((2, 2))" in reduced.text
    assert len(reduced.script.operations) == 1 and "not close" in reduced.error


@pytest.mark.parametrize(
    "given",
    [
        "torch.randn(4).as_subclass(type('Named', (torch.Tensor,), {}))",
        "torch.nested.nested_tensor([torch.randn(2, 3), torch.randn(4, 3)], layout=torch.jagged)",
    ],
    ids=["without dispatch", "jagged"],
)
def test_other_subclasses_are_reduced(tmp_path, given):
    reduced = Reduced(tmp_path, f"torch.compile(lambda x: (x * 2).asinh(), backend=faulty)({given})")
    assert len(reduced.script.operations) == 1 and "not close" in reduced.error


def test_a_backend_of_the_main_file_is_copied_with_the_present_values_of_its_names(tmp_path):
    program = """
        from torch._dynamo.backends.common import aot_autograd
        SWAPS = {}
        SWAPS[torch.ops.aten.asinh.default] = torch.ops.aten.neg.default
        def run(graph, inputs):
            for node in graph.graph.nodes:
                node.target = SWAPS.get(node.target, node.target)
            graph.recompile()
            return graph.forward
        torch.compile(lambda x: x.asinh() + 1, backend=aot_autograd(fw_compiler=run))(torch.ones(3))
        """
    assert "not close" in Reduced(tmp_path, program).error


def test_a_backend_that_cannot_be_copied_is_not_blamed(tmp_path):
    program = """
        import threading
        lock = threading.Lock()
        def guarded(graph, inputs):
            with lock:
                return graph.forward
        torch.compile(torch.sin, backend=guarded)(torch.ones(3))
        """
    selection = captured(tmp_path, program)
    assert selection.first_failing() is None and "it needs a lock that a script cannot make" in selection.left_out[0]
