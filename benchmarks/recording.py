"""What recording adds to the CPU time of compiling.

python benchmarks/recording.py [WORKLOAD[:BACKEND] ...]
"""

import sys

from common.figures import Figures
from common.processes import side_by_side

LIMITS = {"gpt2_training": 1.05, "longformer": 1.10, "optimizer": 1.10}
CASES = [
    "gpt2_training:inductor",
    "gpt2_training:aot_eager",
    "longformer:inductor",
    "longformer:eager",
    "optimizer:eager",
]


def main(cases):
    figures = Figures()
    for case in cases or CASES:
        workload, _, backend = case.partition(":")
        job = {"workload": workload, "options": {"backend": backend or "inductor"}}
        alone, recorded = side_by_side({**job, "recorded": False}, job)
        for part, limit in (("compile", LIMITS[workload]), ("process", None)):
            figures.against(f"{case}, the {part}", recorded[part], alone[part], "s", limit)
    return figures.status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
