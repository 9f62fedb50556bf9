"""What recording adds to the CPU time of compiling.

python benchmarks/recording.py [WORKLOAD:BACKEND ...]
"""

import sys

from common.figures import Figures
from common.processes import side_by_side

CASES = {
    "gpt2_training:inductor": "GPT-2 with Inductor",
    "gpt2_training:aot_eager": "GPT-2 with `aot_eager`",
    "longformer:inductor": "Longformer with Inductor",
    "longformer:eager": "Longformer with `eager`",
    "optimizer:eager": "Adam with `eager`",
}


def main(cases):
    figures = Figures(__file__, noise=0.05)
    for case in cases or CASES:
        workload, _, backend = case.partition(":")
        job = {"workload": workload, "options": {"backend": backend}}
        alone, recorded = side_by_side({**job, "recorded": False}, job)
        for part in ("compile", "process"):
            figures.against(f"{CASES[case]}, the {part}", recorded[part], alone[part], "s")
    return figures.status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
