"""How long `import torchglass` takes in a new process."""

import statistics
import subprocess
import sys

from common.figures import Figures

PROBE = """
import sys, time
start = time.process_time()
import torchglass
print(time.process_time() - start)
assert "torch" not in sys.modules
"""


def main():
    seconds = statistics.median(float(subprocess.check_output([sys.executable, "-c", PROBE])) for _ in range(21))
    figures = Figures(__file__)
    figures.show("Milliseconds for `import torchglass`", seconds * 1e3, "It imports no PyTorch.", margin=2)
    return figures.status


if __name__ == "__main__":
    sys.exit(main())
