"""`torchglass why` against tlparse on a 70 MB log, and against itself on a tenth of the log or of the ranks.

    python benchmarks/why.py [FOLDER]

FOLDER keeps the recording for the next time.
"""

import shutil
import sys
import tempfile
from pathlib import Path

from common import logs
from common.figures import Figures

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


def as_ranks(dump, folder, count):
    for rank in range(count):
        shutil.copytree(dump, folder / f"rank_{rank}")
    return folder


def main(kept=None):
    figures = Figures(__file__)
    with tempfile.TemporaryDirectory() as name:
        scratch, folder = Path(name), Path(kept or name).resolve()
        folder.mkdir(exist_ok=True)
        dump, log = logs.recorded(folder, PROGRAM)
        long = logs.lengthened(log, scratch / "long.log", 70e6)
        ours, theirs = logs.torchglass("why", long), logs.tlparse(long)
        figures.against("`why` on a log of 70 MB, over tlparse", ours.seconds, theirs.seconds, "s")
        tenfold = logs.lengthened(log, long, 9.5 * log.stat().st_size)
        ranks = [as_ranks(dump, scratch / f"{count} ranks", count) for count in (8, 80)]
        for what, runs in (("log", (log, tenfold)), ("ranks", ranks)):
            small, large = (logs.torchglass("why", run) for run in runs)
            figures.against(f"Ten times the {what}, time", large.seconds, small.seconds, "s")
            figures.against(f"Ten times the {what}, memory", large.megabytes, small.megabytes, "MB")
    return figures.status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
