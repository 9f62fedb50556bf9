"""What measuring adds to a step, and how often the range that `profile` prints holds a speed-up timed by hand.

    python benchmarks/run_time.py [WORKLOAD ...]

All runs use Inductor and one thread. The speed-ups are taken beside a process that keeps a core and the memory busy.
The hand-timed one alternates between compiled and eager steps in one process, and is the median of five such processes.
"""

import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time

import torch
from common.figures import Figures
from torch import nn

import torchglass

STEPS = 80
RUNS = 20
BUSY = "while True: bytes(bytearray(2**25))"


def gpt2():
    import transformers

    sizes = {"n_layer": 2, "n_embd": 128, "n_head": 4, "vocab_size": 2048, "bos_token_id": 0, "eos_token_id": 0}
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(**sizes, use_cache=False))
    model.loss_type = "ForCausalLM"
    tokens = torch.randint(0, 2048, (4, 64))
    return model, lambda model: model(tokens, labels=tokens).loss.backward()


def convolutions():
    blocks = [(nn.Conv2d(3 if n == 0 else 16, 16, 3), nn.BatchNorm2d(16), nn.ReLU()) for n in range(3)]
    images = torch.randn(8, 3, 48, 48)
    model = nn.Sequential(*(layer for block in blocks for layer in block)).eval()
    return model, torch.no_grad()(lambda model: model(images))


WORKLOADS = {each.__name__: each for each in (gpt2, convolutions)}


def times_of(step, count):
    times = []
    for _ in range(count):
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    return times


def by_hand(name):
    model, step = WORKLOADS[name]()
    compiled = torch.compile(model)
    times_of(lambda: step(compiled), 3)
    rounds = [[times_of(lambda each=each: step(each), 10) for each in (model, compiled)] for _ in range(STEPS // 10)]
    eager, ours = (
        statistics.median(seconds for times in side for seconds in times) for side in zip(*rounds, strict=True)
    )
    return eager / ours


def output_of(*arguments):
    return subprocess.run([sys.executable, *arguments], check=True, capture_output=True, timeout=900).stdout


def reported(name):
    with tempfile.TemporaryDirectory() as dump:
        output_of("-m", "torchglass", "profile", "-o", dump, __file__, "--run", name)
        return json.loads(output_of("-m", "torchglass", "why", "--json", dump))["functions"][0]


@contextlib.contextmanager
def beside_a_busy_process():
    with subprocess.Popen([sys.executable, "-c", BUSY]) as busy:
        try:
            yield
        finally:
            busy.kill()


def ranges(name, figures):
    hands, runs = [], []
    with beside_a_busy_process():
        for number in range(RUNS):
            runs.append(reported(name))
            if number % (RUNS // 5) == 0:
                hands.append(float(output_of(__file__, "--by-hand", name)))
    hand, speedups = statistics.median(hands), [run["speedup"] for run in runs]
    misses = sum(not run["speedup_low"] <= hand <= run["speedup_high"] for run in runs)
    detail = f"{min(speedups):.2f} to {max(speedups):.2f}; by hand {hand:.2f} ({min(hands):.2f} to {max(hands):.2f})"
    figures.show(f"`{name}`: ranges of {RUNS} that miss", misses, detail, margin=2)
    widths = [run["speedup_high"] / run["speedup"] - 1 for run in runs]
    figures.show(
        f"`{name}`: the widest, to each side", max(widths), f"median {statistics.median(widths):.3f}", margin=0.03
    )


def overhead():
    """Return the mean time of the 300 training steps after a compile, measured and not, in the median round."""
    model, x = nn.Sequential(*(nn.Linear(160, 160) for _ in range(4)), nn.GELU()), torch.randn(224, 160)
    plain, measured = [], []
    for _ in range(40):
        for times, profile in ((plain, False), (measured, True)):
            with tempfile.TemporaryDirectory() as dump, torchglass.prepare_debug(dump, profile=profile):
                torch.compiler.reset()
                compiled = torch.compile(model)
                steps = times_of(lambda compiled=compiled: compiled(x).sum().backward(), 301)
                times.append(statistics.fmean(steps[1:]) * 1000)
    rounds = sorted(zip(measured, plain, strict=True), key=lambda pair: pair[0] / pair[1])
    return rounds[len(rounds) // 2]


def main(names):
    figures = Figures(__file__, noise=0.03)
    if not names:
        figures.against("A step, measured over not measured", *overhead(), "ms")
    for name in names or WORKLOADS:
        ranges(name, figures)
    return figures.status


if __name__ == "__main__":
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)
    if sys.argv[1:2] == ["--by-hand"]:
        print(by_hand(sys.argv[2]))
    elif sys.argv[1:2] == ["--run"]:
        model, step = WORKLOADS[sys.argv[2]]()
        compiled = torch.compile(model)
        times_of(lambda: step(compiled), STEPS)
    else:
        sys.exit(main(sys.argv[1:]))
