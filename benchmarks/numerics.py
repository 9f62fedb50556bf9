"""What the numerics checks cost a training step in which nothing is wrong.

    python benchmarks/numerics.py [BACKEND ...]

Steps with and without a check take turns, and are timed in CPU time on one thread.
"""

import copy
import statistics
import sys
import tempfile
import time
import types

import torch
from common.figures import Figures
from torch import nn

import torchglass

STEPS = {"nan": 40, "eager": 10}


def loss_of(model, tokens):
    return nn.functional.cross_entropy(model(tokens[:, :-1]).flatten(0, 1), tokens[:, 1:].flatten())


def transformer(width, layers):
    blocks = (nn.TransformerEncoderLayer(width, 4, 4 * width, dropout=0, batch_first=True) for _ in range(layers))
    return nn.Sequential(nn.Embedding(4 * width, width), *blocks, nn.Linear(width, 4 * width))


def trainer(model, tokens, backend):
    """Returns a step that is compiled already, with a cache entry of its own."""
    model = copy.deepcopy(model)
    optimizer = torch.optim.AdamW(model.parameters())
    function = types.FunctionType(loss_of.__code__.replace(), globals())
    compiled = torch.compile(function, backend=backend, dynamic=False)

    def step():
        began = time.process_time()
        optimizer.zero_grad()
        compiled(model, tokens).backward()
        optimizer.step()
        return time.process_time() - began

    step()
    return step


def measure(figures, name, model, tokens, backend):
    plain = trainer(model, tokens, backend)
    for check in STEPS:
        with tempfile.TemporaryDirectory() as folder:
            with torchglass.prepare_debug(folder, numerics=check) as dump:
                checked = trainer(model, tokens, backend)
                pairs = [(plain(), checked()) for _ in range(STEPS[check])]
            if wrong := [each.summary for each in dump.findings if each.kind in ("nonfinite", "mismatch")]:
                sys.exit(f"The model is meant to be healthy, but {wrong[0]}")
        ratio = statistics.median(second / first for first, second in pairs)
        detail = f"{statistics.median(first for first, _ in pairs) * 1000:.1f} ms a step"
        figures.show(f"`{check}` on a {name} step, with `{backend}`", ratio, detail)


def main(backends):
    torch.set_num_threads(1)
    torch.manual_seed(0)
    figures, model, tokens = Figures(__file__, noise=0.2), transformer(128, 4), torch.randint(512, (8, 65))
    for backend in backends:
        measure(figures, "float32", model, tokens, backend)
    if "inductor" in backends:  # Its fusions round differently, so `eager` has to consult float64.
        measure(figures, "bfloat16", model.bfloat16(), tokens, "inductor")
    if "aot_eager" in backends:  # With next to no arithmetic, what is left is the fixed cost for each tensor.
        measure(figures, "tiny", transformer(8, 1), torch.randint(32, (1, 5)), "aot_eager")
    return figures.status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or ("eager", "aot_eager", "inductor")))
