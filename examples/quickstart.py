"""One branch on a tensor's value: Dynamo makes an entry frame, two resume functions and three graphs of it.

Record it with `torchglass record examples/quickstart.py`.
"""

import torch


@torch.compile
def toy_example(a, b):
    x = a.tanh() * 2
    if b.mean() < 0:
        b = -b
    return x + b


if __name__ == "__main__":
    for value in (1.0, -3.0):
        print(toy_example(torch.ones(3), torch.full((3,), value)))
