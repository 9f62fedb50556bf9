"""A saved call is run again from its state, and all that it returns or writes is compared with eager."""

import collections
import dataclasses
import itertools
import random
import time
import unittest.mock

import numpy
import pytest
import torch
from support import before_torch
from torch import nn
from torch.testing._internal.two_tensor import TwoTensor

from torchglass.tensors import stores
from torchglass.trials import memory
from torchglass.trials.checking import Referee
from torchglass.trials.saved_call import Candidate, Made, SavedCall, Spoiled

pytestmark = pytest.mark.skipif(before_torch("2.8"), reason="trials need torch 2.8")


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()
    torch.manual_seed(0)


def sin_becomes_cos(graph, inputs):
    for node in graph.graph.find_nodes(op="call_method", target="sin"):
        node.target = "cos"
    graph.recompile()
    return graph


def verdict(function, *args, backend="aot_eager", candidate=None):
    call = SavedCall(function, args, {})
    call.differentiated = None
    return Referee(call).verdict(Candidate(candidate or torch.compile(function, backend=backend)))


def differs_in(*args, **options):
    found = verdict(*args, **options)
    assert found.limit is None
    return found.difference and found.difference[0].words


@dataclasses.dataclass(slots=True)
class Slots:
    y: object = None


class Plain:
    def __init__(self):
        self.history, self.table = [], collections.OrderedDict(a=torch.zeros(3))


total = 0


def into_a_global(x, _):
    global total
    total = total + x.sin().sum().item()


PLACES = {
    "result.y[1]['k']": lambda x, _: Slots([x, {"k": x.sin()}]),
    "the result": lambda x, _: x.sin().numpy(),
    "result.a": lambda x, _: TwoTensor(x, x).sin(),
    "the new value of held.history[0]": lambda x, held: held.history.append(x.sin()),
    "the new value of held.table['a']": lambda x, held: held.table["a"].add_(x.sin()).shape,
    "the new value of total": into_a_global,
}


@pytest.mark.parametrize("place", PLACES)
def test_a_wrong_value_is_found_wherever_it_goes_and_all_is_put_back(place):
    x, held = torch.rand(3), Plain()
    assert differs_in(PLACES[place], x, held, backend="eager") is None
    torch.compiler.reset()
    assert differs_in(PLACES[place], x, held, backend=sin_becomes_cos) == place
    assert (held.history, held.table["a"].tolist(), total) == ([], [0, 0, 0], 0)


def training_step():
    model = nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, 1))
    optimizer = torch.optim.Adam(model.parameters())

    def step(x):
        optimizer.zero_grad()
        # torch 2.14 cannot compile the backward of a loss that is multiplied by such numbers.
        model(x * random.random() * float(numpy.random.rand())).sin().mean().backward()
        optimizer.step()

    return model, optimizer, step


@pytest.mark.parametrize("is_large", [False, True])
def test_a_training_step_agrees_and_goes_on_as_if_it_had_not_been_tried(is_large, monkeypatch):
    if is_large:
        monkeypatch.setattr(memory, "_COPIED_AT_ONCE", 0)
        monkeypatch.setattr(stores, "IN_MEMORY", 0)
    ends = []
    for is_tried in (False, True):
        torch.manual_seed(0), random.seed(0), numpy.random.seed(0)
        model, optimizer, step = training_step()
        for _ in range(3):
            x = torch.randn(4, 8)
            assert not is_tried or differs_in(step, x) is None
            step(x)
        ends.append((model.state_dict(), optimizer.state_dict()["state"], [each.grad for each in model.parameters()]))
    torch.testing.assert_close(*ends, rtol=0, atol=0)


def test_a_wrong_gradient_of_an_input_is_found_and_the_programs_graph_survives():
    class Doubles(torch.autograd.Function):
        forward = staticmethod(lambda context, x: x.clone())
        backward = staticmethod(lambda context, gradient: gradient * 2)

    weight = torch.rand(3, requires_grad=True)
    hidden = weight.exp()
    found = differs_in(lambda h: h * weight, hidden, candidate=lambda h: Doubles.apply(h) * weight)
    hidden.sum().backward()
    assert found == "the gradient of h" and torch.equal(weight.grad, weight.exp())


def test_large_state_is_copied_only_if_it_is_written(monkeypatch):
    monkeypatch.setattr(memory, "_COPIED_AT_ONCE", 0)
    monkeypatch.setattr(stores, "IN_MEMORY", 0)
    weights, total = torch.rand(100_000), torch.zeros(10)
    call = SavedCall(lambda: total.add_(weights.sum()).shape, (), {})
    call.run(Candidate.eager(call.target))
    assert call.store.file.seek(0, 2) == 2 * total.nbytes and not total.any()


def test_a_write_to_large_state_that_pytorch_does_not_see_is_noticed(monkeypatch):
    monkeypatch.setattr(memory, "_COPIED_AT_ONCE", 0)
    table = numpy.zeros(10)
    with pytest.raises(Spoiled, match="writes to table"):
        verdict(lambda: table.fill(1))


def counting():
    yield from itertools.count()


@pytest.mark.parametrize("batches", [iter(range(9)), counting(), itertools.count(), map(abs, iter([0, 1]))], ids=type)
def test_a_call_that_takes_from_an_iterator_is_made_once(batches):
    with pytest.raises(Made, match="reads from the iterator batches") as raised:
        verdict(lambda: torch.tensor(next(batches)))
    assert (raised.value.result, next(batches)) == (0, 1)


def test_saving_a_call_runs_no_descriptor_of_what_it_reaches():
    tracker = unittest.mock.MagicMock()  # Each attribute that is looked up on it, or on its class, is a new mock.
    assert verdict(lambda x, unused: x + 1, torch.ones(2), tracker).limit is None
    assert not tracker._mock_children


def test_a_call_that_writes_into_the_programs_graph_is_made_once():
    with pytest.raises(Made, match="changes h in place"):
        verdict(lambda h: h.relu_(), torch.rand(3, requires_grad=True) * 2)


def test_state_out_of_reach_gives_no_verdict_and_a_timer_is_only_left_out():
    assert "is not deterministic" in verdict(lambda x: x * (time.perf_counter() % 1e-3), torch.ones(2)).limit

    def timed(x, held):
        held.y = time.perf_counter()
        return x * 2

    found = verdict(timed, torch.ones(2), Slots())
    assert (found.limit, found.difference, found.left_out) == (None, None, "the new value of held.y")


def test_compiled_code_that_forgets_to_draw_is_wrong():
    assert differs_in(lambda x: torch.dropout(x, 0.5, True), torch.ones(99), candidate=lambda x: x) == "the result"


def test_a_text_may_differ_where_rounding_changes_it():
    x = torch.rand(50).bfloat16()

    def describe(x, offset=0):
        return f"{(x.exp() * x - x.sin() + offset).float().sum():.4f}"

    assert differs_in(describe, x, candidate=lambda x: describe(x.float())) is None
    assert differs_in(lambda x: str(x.shape), x, candidate=lambda x: "other") == "the result"


def test_what_a_library_computes_on_demand_is_no_difference():
    def with_logits(x):
        (distribution := torch.distributions.Categorical(x)).logits.sum()
        return distribution

    assert differs_in(with_logits, torch.rand(3), candidate=torch.distributions.Categorical) is None
    assert differs_in(with_logits, torch.rand(3), candidate=lambda x: with_logits(x + 1)) == "result.probs"
