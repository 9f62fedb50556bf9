"""A function with something for each pass to do: `torchglass show examples/gate.py:gate -t 'f32[4,3]' --diff`."""

import torch

SCALE = torch.tensor([1.0, 4.0, 9.0])


def swish(x):
    return x * x.sigmoid()


def gate(x):
    _unused = x.mean()
    left = swish(x)
    right = swish(x)
    return left * right / SCALE.sqrt()
