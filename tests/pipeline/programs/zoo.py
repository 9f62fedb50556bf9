"""Functions of many kinds."""

import dataclasses
import functools
import math

import numpy as np
import torch
from torch import nn

torch.manual_seed(0)
SCALE = torch.tensor([1.0, 2.0, 3.0])
matrix = torch.arange(6.0).reshape(2, 3) / 5 - 0.3
reversed_array = np.arange(3)[::-1]
array = np.linspace(0.0, 1.0, 6).reshape(2, 3)
pair = (4, 7)


def helper(a):
    return a.sin() * 2


def wasteful(x):
    x.cos()
    first = helper(x)
    second = helper(x)
    return (first + second + (SCALE + 1)).max(0)


def scaled(x):
    return x * SCALE


def breaks(x):
    y = x + 1
    print("between")
    if y.sum() > 0:
        return helper(y) * x
    return y * 100


def writes(x):
    x.add_(1)
    before = x * 2
    x.add_(1)
    return before + x * 2


def twins(x):
    first, second = torch.zeros(3), torch.zeros(3)
    torch._dynamo.graph_break()
    first += x[0]
    return first, second


def aliased(x):
    view = x.view(-1)
    x.add_(1)
    torch._dynamo.graph_break()
    view.mul_(3)
    return x + 0


def noise(x):
    return x.clone().normal_() - x.clone().normal_() + torch.poisson(x * 1e3) - torch.poisson(x * 1e3)


def nested(x):
    return {"a": x.sin(), "b": (x.cos(), 3)}


def literal(x):
    return x * torch.tensor([1.0, 2.0, 3.0]) + torch.arange(3)


def conditional(x):
    return torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))


def mapped(x):
    return torch.vmap(lambda row: row.sum() * row)(x)


def frozen(x):
    with torch.no_grad():
        y = x * 2
    return y * x


def frozen_and_broken(x):
    y = frozen(x)
    torch._dynamo.graph_break()
    return y * 2


def frozen_write(x):
    y = x * 2
    torch._dynamo.graph_break()
    with torch.no_grad():
        scale = y + 1
    y.mul_(scale)
    torch._dynamo.graph_break()
    return y * 2


def masked(x):
    return x[x > 0] ** 3


def by_size(x):
    return x.reshape(-1) ** 3 / x.shape[1]


def unrolled(x):
    return sum(x[index] for index in range(x.shape[0]))


def branch(x, limit):
    return x * limit if limit > 2.5 else x - limit


def keywords(x, *, scale, shift=1):
    return x * scale + shift


def constant(x):
    return 3


def swapped(x, y):
    return y, x


def with_numpy(x):
    return np.sin(x) * x.std()


def with_pi(x):
    return x.sin() * np.pi


def with_math(x):
    return math.sin(x) * x


def reshaped(x, shape):
    return x.reshape(shape)


def positions(x):
    return x.nonzero()


def doubles(x, breaks=False):
    x *= 2
    if breaks:
        torch._dynamo.graph_break()
    return x * x


@dataclasses.dataclass
class Powers:
    square: torch.Tensor
    cube: torch.Tensor


def powers(x):
    return Powers(x**2, x**3)


def exits(x):
    raise SystemExit(3)


def passes_on(function):
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


@passes_on
def decorated(x):
    return passes_on(helper)(x)


def clones(x):
    return x.clone().sin()


def raises(x):
    x = x + 1
    raise ValueError("not today")


def picks(x, index):
    return x[index] + 1


def _closure(weight):
    return lambda x: x * weight


class Square(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x

    @staticmethod
    def backward(ctx, gradient):
        return gradient * 7 * ctx.saved_tensors[0]


def own_backward(x):
    return Square.apply(x)


class Block(nn.Module):
    def __init__(self, breaks=False):
        super().__init__()
        self.fc, self.breaks = nn.Linear(3, 3), breaks
        self.register_buffer("offset", torch.randn(3))

    def forward(self, x, scale=2.0):
        x = self.fc(x).relu_()
        if self.breaks:
            torch._dynamo.graph_break()
        return helper(x) * scale + self.offset * 2

    def project(self, x):
        return self.fc(x)


closure = _closure(torch.tensor([2.0, 3.0, 4.0]))
partial = functools.partial(keywords, scale=3)
block = Block()
project = block.project
net = nn.Sequential(Block(), nn.BatchNorm1d(3))
broken_net = nn.Sequential(Block(breaks=True), Block(breaks=True))
compiled = torch.compile(breaks, backend=lambda module, inputs: lambda *inputs: 1 / 0)
