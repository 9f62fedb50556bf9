# In call 1 of __compiled_fn_7, -Inf reached output 0. This exits with 1 if that happens again.

import sys
from pathlib import Path

import torch

aten = torch.ops.aten


def load():
    saved = torch.load(Path(__file__).with_name('reproduce_nonfinite_0.pt'), weights_only=True)
    return saved


def replay(saved):
    input_0 = saved['input_0']  # `x`

    # train.py:12: x = x - 1
    sub_2 = aten.sub.Tensor(input_0, 1)

    # train.py:13: return x.log().sum()
    log_3 = aten.log.default(sub_2)  # <-- -Inf is born here
    sum_4 = aten.sum.default(log_3)
    return sum_4


if __name__ == "__main__":
    result = replay(load())
    print(f"{int(result.isnan().sum())} NaN and {int(result.isinf().sum())} Inf in {result.numel()} elements")
    sys.exit(0 if result.isfinite().all() else 1)
