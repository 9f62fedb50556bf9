"""What the numerics checks cost a training step in which nothing is wrong.

    python benchmarks/numerics.py [BACKEND ...]

Steps with and without a check take turns, and are timed in CPU time on one thread. Exits with 1 if `nan` makes a step
more than 1.25 times slower.
"""

import copy
import statistics
import sys
import tempfile
import time
import types

import torch
from torch import nn

import torchglass

TARGET = 1.25
STEPS = 40


def loss_of(model, tokens):
    return nn.functional.cross_entropy(model(tokens[:, :-1]).flatten(0, 1), tokens[:, 1:].flatten())


def trainer(model, backend):
    """Returns a step that is compiled already, with a cache entry of its own."""
    model, tokens = copy.deepcopy(model), torch.randint(512, (8, 65))
    optimizer = torch.optim.AdamW(model.parameters())
    compiled = torch.compile(types.FunctionType(loss_of.__code__.replace(), globals()), backend=backend)

    def step():
        began = time.process_time()
        optimizer.zero_grad()
        compiled(model, tokens).backward()
        optimizer.step()
        return time.process_time() - began

    step()
    return step


def measure(model, backend, check):
    """The seconds of a plain step, and the median ratio of a checked one to the plain one before it."""
    plain = trainer(model, backend)
    with tempfile.TemporaryDirectory() as folder, torchglass.prepare_debug(folder, numerics=check):
        checked = trainer(model, backend)
        pairs = [(plain(), checked()) for _ in range(STEPS)]
    return statistics.median(first for first, _ in pairs), statistics.median(second / first for first, second in pairs)


def main():
    torch.set_num_threads(1)
    torch.manual_seed(0)
    layers = (nn.TransformerEncoderLayer(128, 4, 512, dropout=0, batch_first=True) for _ in range(4))
    model = nn.Sequential(nn.Embedding(512, 128), *layers, nn.Linear(128, 512))
    worst = 0
    print(f"{'backend':10} {'step':>8} {'nan':>6} {'eager':>6}")
    for backend in sys.argv[1:] or ("eager", "aot_eager", "inductor"):
        (seconds, nan), (_, eager) = (measure(model, backend, check) for check in ("nan", "eager"))
        print(f"{backend:10} {seconds * 1000:5.1f} ms {nan:5.2f}x {eager:5.2f}x")
        worst = max(worst, nan)
    return worst > TARGET


if __name__ == "__main__":
    sys.exit(main())
