"""What trials cost: the time of `fix` on a program that starts slowly, and the memory of `profile` on large weights."""

import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common.figures import Figures

STARTS_SLOWLY = """
import time
began = time.monotonic()
import torch
time.sleep(max(0, 30 - (time.monotonic() - began)))

@torch.compile(backend="aot_eager")
def normalise(x):
    for _ in range(2):
        x = x / x.abs().max().item()
    x = x.sin()
    x = x / x.abs().max().item()
    return x

@torch.compile(backend="aot_eager")
def squash(x):
    x = x / x.abs().max().item()
    x = x.tanh()
    return x / x.abs().max().item()

pooled = torch.compile(lambda x: x.mean(1), backend="aot_eager")
for length in range(20, 60):
    print(pooled(torch.ones(2, length)), squash(normalise(torch.arange(4.0))))
"""
LARGE = """
import sys, torch
model = torch.nn.Sequential(*(torch.nn.Linear(4096, 4096, bias=False) for _ in range(16)))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)

def train(x):
    optimizer.zero_grad()
    model(x).square().mean().backward()
    optimizer.step()

step = torch.compile({"inference": torch.no_grad()(model.forward), "training": train}[sys.argv[1]], backend="aot_eager")
for _ in range(3):
    step(torch.randn(2, 4096))
"""
WEIGHTS = 2**30


def measured(folder, *arguments):
    """Return the wall time, the peak memory of the largest process, and standard error."""
    began = time.monotonic()
    with tempfile.TemporaryFile() as said:
        process = subprocess.Popen([sys.executable, *arguments], cwd=folder, stdout=said, stderr=said)
        peak = os.wait4(process.pid, 0)[2].ru_maxrss * 1024
        said.seek(0)
        return time.monotonic() - began, peak, said.read().decode()


def main():
    figures = Figures(__file__)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "slow.py").write_text(STARTS_SLOWLY)
        Path(folder, "large.py").write_text(LARGE)
        seconds, _, said = measured(folder, "-m", "torchglass", "fix", "slow.py")
        if (kept := len(re.findall("torchglass: kept:", said))) != 5:
            raise SystemExit(f"{kept} edits were kept, and not 5:\n{said}")
        figures.against("`fix` with five edits, over one run", seconds, measured(folder, "slow.py")[0], "s")
        for work, written in (("inference", 0), ("training", 2 * WEIGHTS)):
            seconds, peak, said = measured(folder, "-m", "torchglass", "profile", "large.py", work)
            if "Results agree" not in said:
                raise SystemExit(said)
            alone, plain_peak, _ = measured(folder, "large.py", work)
            detail = f"the call writes {written / 1e9:.1f} GB; {seconds:.0f} s against {alone:.0f} s"
            figures.show(f"GB that `profile` adds to {work}", (peak - plain_peak) / 1e9, detail, margin=0.1)
    return figures.status


if __name__ == "__main__":
    sys.exit(main())
