"""Seeded branching functions keep their values and gradients when they are rewritten, on every path."""

import itertools
import random

import pytest
import torch
from fixing.proposals import rewritten
from support import write

from torchglass.rules.graph_break import tensor_branch

LINEAR = ["x * 2", "-x", "x", "x / 4 - 1", "3 * x + x"]
CURVED = ["x.sqrt()", "x.log() * 2", "1 / x", "x * x", "x.exp()"]
DATA = [[1.0, 4.0, 2.0], [0.0, -4.0, 2.0], [float("inf"), float("nan"), 1.0]]


def function(seed):
    """Each test reads an argument of its own, so their signs choose the path."""
    draw, numbers = random.Random(seed), itertools.count()
    values, returns = LINEAR + CURVED * (seed % 2), draw.random() < 0.5

    def test():
        n = next(numbers)
        return draw.choice([f"{'abc'[n]}0.sum() > 0", f"not {'abc'[n]}0.max() <= 0", f"0 < {'abc'[n]}0.min() < 9"])

    def side():
        first = [f"x = {draw.choice(values)}"] * (draw.random() < 0.4)
        return [f"    {line}" for line in (*first, f"{'return' if returns else 'x ='} {draw.choice(values)}")]

    lines = [f"if {test()}:  # here", *side()]
    for _ in range(draw.randrange(3)):
        lines += [f"{'if' if returns and draw.random() < 0.5 else 'elif'} {test()}:", *side()]
    lines += ["else:", *side()] if draw.random() < 0.5 else []
    return "import torch\n\ndef f(x, a0, b0, c0):\n" + "".join(f"    {line}\n" for line in (*lines, "return x + 1"))


def value_and_gradient(f, data, signs):
    x = torch.tensor(data, requires_grad=True)
    y = f(x, *(torch.full((2,), sign) for sign in signs))
    return y, torch.autograd.grad(y.sum(), x)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(40))
def test_values_and_gradients_stay(seed, tmp_path):
    source = function(seed)
    _, text = rewritten(write(tmp_path / "generated.py", source), tensor_branch.to_selection)
    before, after = {}, {}
    exec(source, before)
    exec(text, after)
    torch.compiler.reset()
    compiled = torch.compile(after["f"], backend="aot_eager", fullgraph=True)
    for data, signs in itertools.product(DATA, itertools.product((1.0, -1.0), repeat=3)):
        actual, expected = (value_and_gradient(f, data, signs) for f in (compiled, before["f"]))
        torch.testing.assert_close(actual, expected, equal_nan=True, msg=lambda why: f"{why}\n{text.decode()}")
