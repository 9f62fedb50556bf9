"""How the time of a verified `decompile` grows from 1,000 statements to 10,000.

    python benchmarks/decompiler_scaling.py [SHAPE ...]

Each figure is the least CPU time of several runs. The exit status is 1 if a shape grows more than twelvefold.
"""

import sys
import time
import warnings

import torchglass

LIMIT = 12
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
    worst = 0
    print(f"{'shape':16}{'1,000':>8}{'10,000':>9}{'ratio':>7}")
    for name in sys.argv[1:] or SHAPES:
        small, large = function(SHAPES[name], 1_000), function(SHAPES[name], 10_000)
        runs = [(seconds(small), seconds(large)) for _ in range(3)]
        short, long = map(min, zip(*runs, strict=True))
        worst = max(worst, long / short)
        print(f"{name:16}{short:7.2f}s{long:8.2f}s{long / short:7.1f}", flush=True)
    return int(worst > LIMIT)


if __name__ == "__main__":
    sys.exit(main())
