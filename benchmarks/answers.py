"""How long `profile`, `fix`, `tune` and `reduce` take to answer, as a multiple of one plain run of the program.

python benchmarks/answers.py [PROGRAM[:COMMAND] ...]
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common.figures import Figures

PROGRAMS = {"small": "autoencoder.py", "large": "translator.py"}
COMMANDS = {
    "profile": (["profile"], [], "Results agree"),
    "fix": (["fix", "--unsafe"], [], r"breaks \d+ -> 0"),
    "tune": (["tune"], [], "agrees in"),
    "reduce": (["reduce"], ["--wrong-relu"], r"wrote reduced\.py"),
}
"""The arguments of each and of its program, and what a real answer says."""
PATIENCE = 3600


def seconds(program, *arguments, says=""):
    """Run Python in a new folder that has the program, with an empty cache."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as cache:
        shutil.copy(Path(__file__).with_name("programs") / program, folder)
        settings = os.environ | {"TORCHINDUCTOR_CACHE_DIR": cache, "OMP_NUM_THREADS": "1"}
        began = time.monotonic()
        done = subprocess.run(
            [sys.executable, *arguments], cwd=folder, env=settings, capture_output=True, text=True, timeout=PATIENCE
        )
        if not re.search(says, done.stdout + done.stderr, re.IGNORECASE):
            sys.exit(f"{' '.join(arguments)} did not say {says!r}:\n{done.stdout}{done.stderr}")
        return time.monotonic() - began


def main(cases):
    figures = Figures(__file__, noise=0.3)
    seconds("autoencoder.py", "autoencoder.py")  # Inductor builds its headers once for each machine.
    for case in cases or PROGRAMS:
        size, _, only = case.partition(":")
        program = PROGRAMS[size]
        plain = seconds(program, program, says="loss")
        for name in [only] if only else COMMANDS:
            ours, theirs, says = COMMANDS[name]
            taken = seconds(program, "-m", "torchglass", *ours, program, *theirs, says=says)
            figures.against(f"`{name}` on the {size} program", taken, plain, "s")
    return figures.status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
