"""`torchglass why` against tlparse, on a 70 MB log, and against itself on a tenth of that.

The log is real: a two-layer GPT-2 is trained under Inductor with recompiles, next to functions with graph breaks.
Its records are then repeated under new frame numbers until the log has the size.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

PROGRAM = """
import torch
from transformers import GPT2Config, GPT2LMHeadModel

model = torch.compile(GPT2LMHeadModel(GPT2Config(n_layer=2, n_embd=32, n_head=2, vocab_size=64, use_cache=False)))
for length in (8, 12):
    tokens = torch.zeros(2, length, dtype=torch.long)
    model(tokens, labels=tokens).loss.backward()

@torch.compile
def broken(x, name):
    x = x @ x.T
    if x.sum().item() > 0:
        print(name)
    return x @ x

for step in range(4):
    broken(torch.ones(4, 4), f"step {step}")
"""
TIMEOUT = 1800


def real_log(folder):
    (folder / "program.py").write_text(PROGRAM)
    variables = {"TORCH_TRACE": str(folder / "trace"), "TORCHINDUCTOR_CACHE_DIR": str(folder / "cache")}
    command = [sys.executable, str(folder / "program.py")]
    subprocess.run(command, env=os.environ | variables, check=True, capture_output=True, timeout=TIMEOUT)
    return max((folder / "trace").iterdir(), key=os.path.getsize)


def grow(seed, megabytes, file):
    text = seed.read_bytes()
    with file.open("wb") as log:
        for copy in range(max(1, round(megabytes * 1e6 / len(text)))):
            log.write(
                re.sub(rb'"frame_id": (\d+)', lambda at, n=copy: b'"frame_id": %d' % (int(at[1]) + 100 * n), text)
            )
    return file


def cost(*command):
    """The least CPU seconds of three runs, and the peak memory in MB."""
    runs = []
    for _ in range(3):
        process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"{command} failed")
        runs.append((usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024))
    return min(runs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=Path, help="a log to grow, in place of making one")
    arguments = parser.parse_args()
    tlparse = shutil.which("tlparse", path=os.path.dirname(sys.executable)) or sys.exit("pip install tlparse")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        seed = arguments.seed or real_log(folder)
        small, large = (grow(seed, megabytes, folder / f"{megabytes}.log") for megabytes in (7, 70))
        tenth, ours = (cost(sys.executable, "-m", "torchglass", "why", log) for log in (small, large))
        theirs = cost(tlparse, large, "--no-browser", "--overwrite", "-o", folder / "tlparse")
        sizes = [log.stat().st_size / 1e6 for log in (small, large)]
    print(
        f"why on {sizes[1]:.0f} MB: {ours[0]:.2f} s, tlparse {theirs[0]:.2f} s: ratio {ours[0] / theirs[0]:.2f} (0.5)"
    )
    growth = f"time {ours[0] / tenth[0]:.1f}, memory {ours[1] / tenth[1]:.1f}"
    print(f"why at {sizes[1] / sizes[0]:.1f} times the log: {growth} (12)")


if __name__ == "__main__":
    main()
