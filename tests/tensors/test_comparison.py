"""What counts as rounding, and what as a wrong tensor."""

import pytest
import torch

from torchglass.tensors import comparison, rounding, stores


def judged(actual, compute, before=None):
    eager, honest = compute(), []
    for seed in rounding.SEEDS:
        with rounding.Rerounding(seed):
            honest.append(compute())
    return comparison.difference(actual, eager, honest, before)


@pytest.fixture
def x():
    return torch.randn(64, 8000, generator=torch.Generator().manual_seed(0))


def test_one_element_among_many_counts(x):
    wrong = x.sin()
    wrong[40, 7000] += 0.001
    assert "worst of 1 element" in judged(wrong, x.sin).how


def test_tiny_probabilities_are_held_to_their_own_size(x):
    assert judged(x.double().softmax(1).float(), lambda: x.softmax(1)) is None
    assert judged((x * 1.001).softmax(1), lambda: x.softmax(1))


def test_a_mask_excuses_nothing_beside_it(x):
    assert judged((x + 0.01).masked_fill(x < 0, -1e9), lambda: x.masked_fill(x < 0, -1e9))


def test_half_precision_may_be_computed_in_full_precision(x):
    def chain(x):
        return (x.exp() - x.exp().mean()) * x.sigmoid() - x.tanh()

    half = x[:4].bfloat16()
    assert judged(chain(half.float()).bfloat16(), lambda: chain(half)) is None
    assert judged(chain(half) * 1.1, lambda: chain(half))


def test_a_sum_that_cancels_may_be_taken_in_any_order(x):
    centred = x[0] - x[0].mean()
    assert comparison.difference(centred.flip(0).cumsum(0)[-1], centred.sum())
    assert judged(centred.flip(0).cumsum(0)[-1], centred.sum) is None


def test_an_error_is_set_against_an_update_and_not_against_the_weights(x):
    weights, gradient = x[0] + 10, x[1]
    assert judged(weights - 4e-5 * gradient, lambda: weights - 2e-5 * gradient, weights)
    assert judged(weights.add(gradient, alpha=-2e-5), lambda: weights - 2e-5 * gradient, weights) is None


def test_an_index_may_turn_only_at_a_tie():
    scores = torch.tensor([[0.1, 0.3, 0.2], [0.7, 0.1, 0.2]])
    assert judged(torch.tensor([1, 2]), lambda: (scores * 3).argmax(1)).how.startswith("it has 2, where eager has 0")


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.complex64, torch.bool, torch.int64, torch.float8_e5m2])
def test_a_copy_on_disk_compares_as_the_tensor_does(dtype, x, monkeypatch):
    monkeypatch.setattr(stores, "IN_MEMORY", 0)
    tensor = (torch.cat([x, x]) * 9).to(dtype).t()
    copy = stores.Store().copy(tensor)
    assert isinstance(copy, stores.OnDisk) and comparison.difference(tensor, copy) is None
    assert comparison.difference(torch.zeros_like(tensor), copy)
