"""How torchglass's own time and memory grow while recording a program of ten times the size."""

import sys

from common.figures import Figures
from common.processes import side_by_side

SIZES = {"layers": ("gpt2_training", "layers", 3), "frames": ("frames", "count", 20)}
UNITS = {"time": (1, "s"), "memory": (1e6, "MB")}


def main():
    figures = Figures(__file__)
    for what, (workload, parameter, size) in SIZES.items():
        for cost, (scale, unit) in UNITS.items():
            jobs = [
                {"workload": workload, "options": {"backend": "eager", parameter: size * factor}, "own": cost}
                for factor in (1, 10)
            ]
            small, large = (result["own"] / scale for result in side_by_side(*jobs))
            figures.against(f"Ten times the {what}, {cost}", large, small, unit)
    return figures.status


if __name__ == "__main__":
    sys.exit(main())
