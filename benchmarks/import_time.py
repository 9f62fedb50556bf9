"""How long `import torchglass` takes in a new process, as a share of the 50 ms that it may take."""

import statistics
import subprocess
import sys

from common.figures import Figures

LIMIT = 0.050
PROBE = """
import sys, time
start = time.process_time()
import torchglass
print(time.process_time() - start)
assert "torch" not in sys.modules
"""


def main():
    seconds = statistics.median(float(subprocess.check_output([sys.executable, "-c", PROBE])) for _ in range(21))
    figures = Figures()
    figures.show("import torchglass, against 50 ms", seconds / LIMIT, f"{seconds * 1e3:.1f} ms, and no torch", 1)
    return figures.status


if __name__ == "__main__":
    sys.exit(main())
