"""How the time of a verified `decompile` grows from 1,000 statements to 10,000.

python benchmarks/decompiler_scaling.py [SHAPE ...]
"""

import sys
import time
import warnings

from common.figures import Figures

import torchglass

SHAPES = {
    "assignments": ["x{i} = a + {i}"],
    "calls": ["a = g(a, key={i})"],
    "branches": ["if a > {i}:", "    a = g(a)"],
    "conditions": ["a = g(a and {i}, b or c)"],
    "loops": ["for item in a:", "    g(item, {i})"],
    "handlers": ["try:", "    g({i})", "except Error:", "    h()"],
    "final_bodies": ["try:", "    g({i})", "finally:", "    h()"],
    "contexts": ["with a as b:", "    g(b, {i})"],
    "comprehensions": ["a = [item + {i} for item in a]"],
}


def function(shape, statements):
    lines = [f"    {line.format(i=i)}" for i in range(statements // len(shape)) for line in shape]
    namespace = {}
    exec("\n".join(["def f(a):", *lines]), namespace)
    return namespace["f"]


def seconds(target):
    start = time.process_time()
    torchglass.decompile(target)
    return time.process_time() - start


def main():
    warnings.simplefilter("error")  # unverified output does not count
    figures = Figures(__file__)
    for name in sys.argv[1:] or SHAPES:
        small, large = function(SHAPES[name], 1_000), function(SHAPES[name], 10_000)
        # Ten short runs take as long as the long one, and so meet as much of the machine's noise.
        runs = [(sum(seconds(small) for _ in range(10)) / 10, seconds(large)) for _ in range(3)]
        short, long = sorted(runs, key=lambda run: run[1] / run[0])[1]
        figures.against(f"Ten times the statements, {name}", long, short, "s")
    return figures.status


if __name__ == "__main__":
    sys.exit(main())
