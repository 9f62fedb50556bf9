"""The numerics checks on a GPU: its rounding, its generator and its memory."""

import pytest
import torch
from numerics.checked import checking
from support import before_torch
from torch import nn

pytestmark = pytest.mark.skipif(
    not torch.cuda.is_available() or before_torch("2.8"), reason="needs a GPU and torch 2.8"
)


@pytest.mark.parametrize("seed", range(4))
def test_convolutions_in_tf32_are_no_mismatch(dump, seed):
    torch.manual_seed(seed)
    net = nn.Sequential(nn.Conv2d(32, 64, 3), nn.GELU(), nn.Conv2d(64, 64, 3)).cuda()
    with checking(dump, "eager") as outcome:
        torch.compile(net)(torch.randn(8, 32, 24, 24, device="cuda")).square().mean().backward()
    assert (outcome.findings, outcome.notes) == ([], [])


def test_dropout_is_replayed_with_the_gpus_generator(dump):
    with checking(dump, "eager") as outcome:
        torch.compile(lambda x: torch.dropout(x, 0.5, True), backend="eager")(torch.ones(99, device="cuda"))
    assert (outcome.findings, outcome.notes) == ([], [])


def test_a_large_result_in_bfloat16_is_not_copied(dump):
    compiled = torch.compile(lambda x: x.sin().T, backend="eager")
    x = torch.ones(8192, 8192, dtype=torch.bfloat16, device="cuda")
    with checking(dump, "nan") as outcome:
        compiled(x)
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        compiled(x)
        assert torch.cuda.max_memory_allocated() - before < 1.2 * x.nbytes
    assert (outcome.findings, outcome.notes) == ([], [])
