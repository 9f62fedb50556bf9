"""Each test imitates one way in which a GPU differs. `tests/gpu` has the real thing."""

import pytest
import torch
from numerics.checked import checking
from numerics.test_memory import largest_allocation

from torchglass import tensors
from torchglass.numerics.replay import stepper
from torchglass.tensors import comparison, rounding, stores


def in_tf32(tensor):
    return (tensor.view(torch.int32) + 0x1000 & -0x2000).view(torch.float32)


def test_nothing_is_checked_during_the_programs_own_capture(dump, monkeypatch):
    compiled = torch.compile(lambda x: x.log(), backend="eager")
    with checking(dump, ("nan", "eager")) as outcome:
        compiled(torch.ones(2))
        monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
        monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: True)
        compiled(-torch.ones(2))
        monkeypatch.undo()
    (note,) = outcome.notes
    assert not outcome.findings and "capturing a CUDA graph" in note


@pytest.mark.parametrize("seed", range(4))
def test_convolutions_in_tf32_are_no_mismatch(dump, monkeypatch, seed):
    """Eager rounds the operands to ten bits, as cuDNN does by default, and the compiled code does not."""
    run, weights = stepper.run, torch.randn(2, 8, 8, 3, 3, generator=torch.Generator().manual_seed(seed))

    def as_cudnn(op, args, kwargs):
        is_float32 = op is torch.ops.aten.convolution.default and args[0].dtype == torch.float32
        return run(op, (in_tf32(args[0]), in_tf32(args[1]), *args[2:]) if is_float32 else args, kwargs)

    monkeypatch.setattr(stepper, "run", as_cudnn)
    with checking(dump, "eager") as outcome:
        net = torch.compile(lambda x, w: torch.conv2d(torch.conv2d(x, w[0]).relu(), w[1]), backend="eager")
        net(torch.randn(2, 8, 9, 9), weights)
    assert (outcome.findings, outcome.notes) == ([], [])


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float8_e5m2])
@pytest.mark.parametrize("is_transposed", [False, True])
def test_a_large_result_is_never_copied_as_a_whole(monkeypatch, dtype, is_transposed):
    monkeypatch.setattr(stores, "_PIECE", 2**12)
    first = torch.rand(512, 512).to(dtype)
    second = first.clone()
    second[500, 7] = -torch.inf
    first, second = (first.T, second.T) if is_transposed else (first, second)

    def look():
        assert (tensors.nonfinite(first), tensors.summarise(second).nonfinite) == ({}, {"-Inf": 1})
        assert not tensors.are_equal(first, second) and comparison.difference(second, first)

    assert largest_allocation(look) < first.nbytes / 4


def test_a_small_difference_is_not_judged_if_memory_runs_out_for_the_reference(dump, monkeypatch):
    def exhausted(*arguments):
        raise torch.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setattr(rounding, "in_float64", exhausted)
    with checking(dump, "eager") as outcome:
        torch.compile(torch.sin, backend=lambda graph, inputs: lambda x: [x.sin() * 1.01])(torch.rand(4))
    (note,) = outcome.notes
    assert not outcome.findings and "differs from eager's by under 5%" in note and "out of memory" in note


@pytest.mark.parametrize("shape", [(3, 50), (50, 3), (2, 3, 25), (25, 3, 2), (0, 9)])
def test_the_pieces_of_a_transposed_tensor_have_its_elements_in_order(monkeypatch, shape):
    monkeypatch.setattr(stores, "_PIECE", 8)
    tensor = torch.rand(shape).transpose(0, -1)
    wanted = [each.tolist() for each in tensor.flatten().split(8) if len(each)]
    assert [each.tolist() for each in stores.pieces(tensor)] == wanted
