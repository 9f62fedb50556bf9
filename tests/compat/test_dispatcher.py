import contextlib
import functools
import gc
import weakref

import pytest
import torch

import torchglass
from torchglass.optimization import TorchCompileWrapperWithCustomDispatcher

pytestmark = pytest.mark.usefixtures("dump")


class Scaled(TorchCompileWrapperWithCustomDispatcher):
    def __init__(self, factor):
        self.factor = factor
        super().__init__(torch.compile(self.forward, backend="eager", dynamic=False))

    def forward(self, x, negate=False):
        return -x * self.factor if negate else x * self.factor


ONE = torch.ones(1)


@pytest.mark.parametrize("run_source", [None, False, True])
def test_dispatch_runs_the_chosen_variant_without_its_guards(dump, run_source):
    scaled = Scaled(2)
    with contextlib.nullcontext() if run_source is None else torchglass.prepare_debug(dump, run_source=run_source):
        assert [scaled(ONE).item(), scaled(ONE, True).item(), scaled(ONE).item()] == [2, -2, 2]
    assert len(scaled.compiled_codes) == 2
    scaled.factor = 5
    for index, expected in enumerate([2, -2]):
        with scaled.dispatch_to_code(index):
            assert scaled.forward(ONE).item() == expected
    assert scaled.forward(ONE).item() == 5


def test_each_object_gets_only_its_own_code():
    two, three = Scaled(2), Scaled(3)
    torch.compile(lambda x: x + 1, backend="eager")(ONE)
    three(ONE)
    assert (len(two.compiled_codes), len(three.compiled_codes)) == (0, 1)
    two(ONE)
    with two.dispatch_to_code(0):
        assert two.forward(ONE).item() == 2


def passed_on(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


class Inherits(Scaled):
    def forward(this, x):
        return super().forward(x) + 1


class Decorated(Scaled):
    @passed_on
    def forward(self, x):
        return x * self.factor + 1


class Breaks(Scaled):
    def forward(self, x):
        y = x * self.factor
        torch._dynamo.graph_break()
        return y + 1


@pytest.mark.parametrize("kind", [Inherits, Decorated, Breaks])
def test_forward_may_have_a_closure_a_decorator_or_a_graph_break(kind):
    scaled = kind(2)
    assert scaled(ONE).item() == 3
    assert len(scaled.compiled_codes) == 1
    scaled.factor = 5
    with scaled.dispatch_to_code(0):
        assert scaled.forward(ONE).item() == 3


def test_an_exception_puts_the_original_back():
    scaled = Scaled(2)
    scaled(ONE)
    with pytest.raises(TypeError), scaled.dispatch_to_code(0):
        scaled.forward()
    assert Scaled.forward.__code__ is scaled.original_code_object


def test_dispatching_too_early_says_what_to_do():
    with pytest.raises(IndexError, match="call its compiled_callable first"), Scaled(2).dispatch_to_code(0):
        pass


def test_nothing_of_ours_keeps_the_object_alive():
    reference = weakref.ref(Scaled(2))
    gc.collect()
    assert reference() is None
