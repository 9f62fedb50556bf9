"""What a call of compiled code costs inside a recording, against the same call outside."""

import statistics
import sys
import tempfile
import time
import warnings

import torch
from common.figures import Figures

import torchglass

ROUNDS, CALLS = 300, 200


def one_graph(x):
    return x + 1


def graph_break(x):
    x = x + 1
    return x * 2 if x.sum() > 0 else x


def compiled_copy(function):
    """Dynamo's cache is on the code object, so each copy is compiled by itself."""
    copy = torch.compile(type(function)(function.__code__.replace(), dict(globals())), backend="eager")
    copy(torch.ones(1))
    return copy


def seconds(function):
    x = torch.ones(1)
    for _ in range(CALLS // 10):  # Entering or leaving a recording has emptied the processor's caches.
        function(x)
    start = time.thread_time()
    for _ in range(CALLS):
        function(x)
    return (time.thread_time() - start) / CALLS


def main():
    warnings.filterwarnings("ignore", "torchglass: nothing was compiled")
    figures = Figures(__file__, noise=0.03)
    with tempfile.TemporaryDirectory() as dump:
        for function in (one_graph, graph_break):
            plain = compiled_copy(function)
            with torchglass.prepare_debug(dump):
                watched = compiled_copy(function)
            rounds = []
            for _ in range(ROUNDS):
                before = seconds(plain)
                with torchglass.prepare_debug(dump):
                    inside = seconds(watched)
                rounds.append((inside, (before + seconds(plain)) / 2))
            ratio = statistics.median(inside / outside for inside, outside in rounds)
            detail = f"{statistics.median(outside for _, outside in rounds) * 1e6:.0f} µs a call"
            figures.show(f"A call, {function.__name__.replace('_', ' ')}", ratio, detail)
    return figures.status


if __name__ == "__main__":
    sys.exit(main())
