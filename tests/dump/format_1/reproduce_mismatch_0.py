# In call 1 of __compiled_fn_15, output 0 differed from eager's. This exits with 1 if it differs again.

import sys
from pathlib import Path

import torch

aten = torch.ops.aten


def load():
    saved = torch.load(Path(__file__).with_name('reproduce_mismatch_0.pt'), weights_only=True)
    return saved


def eager(saved):
    input_0 = saved['input_0']  # `x`

    # train.py:23: torch.compile(lambda x: x.cos(), backend=halving)(torch.ones(2))
    cos_2 = aten.cos.default(input_0)
    return cos_2


def compiled(saved):
    input_0 = saved['input_0']  # `x`
    cos_2 = aten.cos.default(input_0)
    div_3 = aten.div.Tensor(cos_2, 2)
    return div_3


if __name__ == "__main__":
    expected, actual = eager(load()), compiled(load())
    try:
        torch.testing.assert_close(actual, expected, rtol=0, atol=9.77e-06, equal_nan=True, check_stride=False)
    except AssertionError as mismatch:
        sys.exit(f"Mismatch between the compiled code and eager. {mismatch}")
    print("The two agree.")
