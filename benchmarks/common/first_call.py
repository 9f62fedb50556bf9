"""Builds a workload, measures the call that compiles it, and prints the result as JSON."""

import contextlib
import functools
import json
import os
import sys
import time
import tracemalloc

import torchglass
from common import workloads


def cpu_seconds():
    """Of this process and of those that it has waited for, such as C++ compilers."""
    return sum(os.times()[:4])


class OwnCost:
    """Adds up the CPU time, or the memory, that goes into the calls through which torchglass is entered."""

    def __init__(self, of_memory):
        from torchglass.recording.recorder import Recorder
        from torchglass.recording.watcher import Watcher

        self._measure = self._memory if of_memory else self._time
        self._spent = self._peak = 0
        for owner, name in ((Watcher, "_on_record"), (Watcher, "_on_bytecode"), (Recorder, "close")):
            setattr(owner, name, self._measured(getattr(owner, name)))

    @property
    def total(self):
        return self._spent + self._peak

    def _measured(self, function):
        @functools.wraps(function)
        def call(*arguments, **keywords):
            with self._measure():
                return function(*arguments, **keywords)

        return call

    @contextlib.contextmanager
    def _time(self):
        start = time.thread_time()
        yield
        self._spent += time.thread_time() - start

    @contextlib.contextmanager
    def _memory(self):
        tracemalloc.start()
        yield
        kept, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        self._spent, self._peak = self._spent + kept, max(self._peak, peak - kept)


def first_call(workload, options, dump, recorded=True, own=None):
    """`own` is "time" or "memory", to measure torchglass's share of that."""
    step = getattr(workloads, workload)(**options)
    cost = own and OwnCost(of_memory=own == "memory")
    start = cpu_seconds()
    with torchglass.prepare_debug(dump) if recorded else contextlib.nullcontext():
        step()
    return {"compile": cpu_seconds() - start, "process": cpu_seconds(), "own": cost and cost.total}


if __name__ == "__main__":
    print(json.dumps(first_call(**json.loads(sys.argv[1]))))
