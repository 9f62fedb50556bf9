"""What measuring adds to a step, and how close the speed-up that `profile` reports is to one timed by hand.

    python benchmarks/run_time.py [WORKLOAD ...]

All runs use Inductor and one thread. The hand-timed one alternates between compiled and eager steps in one process.
glibc's allocator is told to keep freed memory. Left alone, it returns more in some processes than in others, and the
page faults that follow can double a step's time.
"""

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
KEEP_MEMORY = {"MALLOC_TRIM_THRESHOLD_": str(2**30), "MALLOC_MMAP_THRESHOLD_": str(2**25)}


def gpt2():
    import transformers

    sizes = {"n_layer": 2, "n_embd": 128, "n_head": 4, "vocab_size": 2048, "bos_token_id": 0, "eos_token_id": 0}
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(**sizes, use_cache=False))
    model.loss_type = "ForCausalLM"
    tokens = torch.randint(0, 2048, (4, 64))
    return model, lambda model: model(tokens, labels=tokens).loss.backward()


def minilm():
    """The architecture of all-MiniLM-L6-v2. Its weights make no difference to the time."""
    import transformers

    sizes = {"hidden_size": 384, "num_hidden_layers": 6, "num_attention_heads": 12, "intermediate_size": 1536}
    tokens = torch.randint(0, 30000, (2, 32))
    return transformers.BertModel(transformers.BertConfig(**sizes)).eval(), torch.no_grad()(lambda model: model(tokens))


def convolutions():
    blocks = [(nn.Conv2d(3 if n == 0 else 16, 16, 3), nn.BatchNorm2d(16), nn.ReLU()) for n in range(3)]
    images = torch.randn(8, 3, 48, 48)
    model = nn.Sequential(*(layer for block in blocks for layer in block)).eval()
    return model, torch.no_grad()(lambda model: model(images))


WORKLOADS = {each.__name__: each for each in (gpt2, minilm, convolutions)}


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


def reported(name):
    with tempfile.TemporaryDirectory() as dump:
        command = [sys.executable, "-m", "torchglass"]
        subprocess.run(
            [*command, "profile", "-o", dump, __file__, "--run", name], check=True, capture_output=True, timeout=900
        )
        why = subprocess.run([*command, "why", "--json", dump], check=True, capture_output=True, timeout=60)
    return json.loads(why.stdout)["functions"][0]["speedup"]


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
    figures = Figures()
    figures.against("a step, measured over not", *overhead(), "ms", at_most=1.03)
    for name in names or WORKLOADS:
        runs = sorted(reported(name) for _ in range(3))
        ours, hand = runs[1], by_hand(name)
        detail = f"{ours:.2f} ({runs[0]:.2f} to {runs[2]:.2f}) against {hand:.2f} times as fast"
        figures.show(f"{name}: reported and hand-timed differ by", abs(ours / hand - 1), detail, at_most=0.1)
    return figures.status


if __name__ == "__main__":
    if not KEEP_MEMORY.items() <= os.environ.items():  # glibc reads them when a process starts.
        os.execve(sys.executable, [sys.executable, *sys.argv], os.environ | KEEP_MEMORY)
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)
    if sys.argv[1:2] != ["--run"]:
        sys.exit(main(sys.argv[1:]))
    model, step = WORKLOADS[sys.argv[2]]()
    compiled = torch.compile(model)
    times_of(lambda: step(compiled), STEPS)
