"""How the dump, `why` and `report` grow from 50 recompiles to 500."""

import subprocess
import sys
import tempfile
from pathlib import Path

from common import logs
from common.figures import Figures

PROGRAM = """
import sys, torch
count = int(sys.argv[1])
torch._dynamo.config.recompile_limit = torch._dynamo.config.accumulated_recompile_limit = count + 1

@torch.compile(backend="eager")
def step(x, name):
    return x.sin() * len(name)

for number in range(count + 1):
    step(torch.ones(4), f"step {number}")
"""


def recorded(folder, count):
    (script := folder / "storm.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "torchglass", "record", "-o", folder / str(count), script, str(count)]
    subprocess.run(command, check=True, capture_output=True, timeout=1200)
    return folder / str(count)


def main():
    figures = Figures(__file__)
    with tempfile.TemporaryDirectory() as name:
        dumps = [recorded(Path(name), count) for count in (50, 500)]
        small, large = (sum(file.stat().st_size for file in dump.iterdir()) / 1e6 for dump in dumps)
        figures.against("Ten times the recompiles, the dump", large, small, "MB")
        for command in (["why"], ["report", "-o", Path(name, "report.html")]):
            small, large = (logs.torchglass(*command, dump) for dump in dumps)
            figures.against(f"Ten times the recompiles, `{command[0]}`, time", large.seconds, small.seconds, "s")
            figures.against(f"Ten times the recompiles, `{command[0]}`, memory", large.megabytes, small.megabytes, "MB")
    return figures.status


if __name__ == "__main__":
    sys.exit(main())
