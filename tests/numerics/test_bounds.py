"""A replay issues no operation that would be a device-side assert on a GPU."""

import pytest
import torch
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode

from torchglass.numerics.replay.comparator import HonestReplay
from torchglass.numerics.replay.stepper import Stepper
from torchglass.tensors.bounds import OutOfRange

TABLE = torch.rand(3, 3)
OPERATIONS = {
    "index": lambda i: TABLE[:, i],
    "index after a mask": lambda i: TABLE[torch.tensor([True, False, False]), i],
    "index_put": lambda i: TABLE.index_put((i,), torch.ones(())),
    "index_put_": lambda i: TABLE.clone().index_put_((i,), torch.ones(()), accumulate=True),
    "index_select": lambda i: TABLE.index_select(1, i),
    "index_add": lambda i: TABLE.index_add(0, i, TABLE[:1]),
    "index_copy": lambda i: TABLE.index_copy(0, i, TABLE[:1]),
    "index_fill": lambda i: TABLE.index_fill(0, i, 0),
    "gather": lambda i: TABLE.gather(-1, i[None]),
    "scatter": lambda i: TABLE.scatter(0, i[None], 1),
    "scatter_add": lambda i: TABLE.scatter_add(0, i[None], TABLE),
    "take": lambda i: TABLE[0].take(i),
    "embedding": lambda i: functional.embedding(i, TABLE),
    "embedding_bag": lambda i: functional.embedding_bag(i[None], TABLE),
    "cross_entropy": lambda i: functional.cross_entropy(TABLE[:2], torch.cat([i, torch.tensor([-100])])),
    "binary_cross_entropy": lambda i: functional.binary_cross_entropy(i / 2, torch.ones(1)),
    "bernoulli": lambda i: torch.bernoulli(i / 2),
    "multinomial": lambda i: torch.multinomial(2.5 - i, 1),
    "repeat_interleave": lambda i: torch.repeat_interleave(2 - i),
    "assert": lambda i: torch._assert_async(i < 3),
}


@pytest.mark.parametrize("name", OPERATIONS)
def test_the_last_valid_value_passes_and_the_next_is_refused(name):
    with Stepper():
        OPERATIONS[name](torch.tensor([2]))
        with pytest.raises(OutOfRange):
            OPERATIONS[name](torch.tensor([3]))


def test_an_index_that_only_float64_puts_out_of_range_is_never_issued():
    issued = []

    class Device(TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            if op is torch.ops.aten.index.Tensor:
                issued.append(int(args[1][0].max()))
            return op(*args, **(kwargs or {}))

    table, x = torch.ones(1), torch.tensor([3.0])
    with Device(), HonestReplay(0):
        table[((x + 1e8) - 1e8).long()]
    assert issued == [0]
