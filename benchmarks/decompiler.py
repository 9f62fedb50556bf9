"""The CPU time of a verified `decompile` against depyf's, which verifies nothing, on the standard library.

python benchmarks/decompiler.py [COUNT [SEED]]
"""

import contextlib
import gc
import inspect
import random
import signal
import statistics
import sys
import sysconfig
import time
import warnings
from pathlib import Path

import depyf
from common.figures import Figures

import torchglass
from torchglass.decompiler.syntax.names import nested_code

PATIENCE = 1
"""Seconds of CPU time. On some functions depyf does not end. Leaving those out is in its favour."""
_LEFT_OUT = {"site-packages", "test", "tests", "idle_test"}


class TooSlow(BaseException):
    pass


def give_up(*_):
    raise TooSlow


def standard_functions():
    root = Path(sysconfig.get_path("stdlib"))
    for file in sorted(root.rglob("*.py")):
        if _LEFT_OUT.isdisjoint(file.relative_to(root).parts):
            module = compile(file.read_bytes(), file, "exec", dont_inherit=True)
            yield from (code for code in nested_code(module) if _is_def(code))


def _is_def(code):
    return code.co_flags & inspect.CO_OPTIMIZED and code.co_name.isidentifier()


def seconds(decompile, code):
    start = time.thread_time()
    decompile(code)
    gc.collect(0)  # Each pays for its own garbage.
    return time.thread_time() - start


def peer_seconds(code):
    """None for a function that depyf does not handle."""
    signal.setitimer(signal.ITIMER_VIRTUAL, PATIENCE, PATIENCE)  # Again and again: a finaliser may swallow one.
    try:
        with contextlib.redirect_stdout(None), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return seconds(depyf.decompile, code)
    except (Exception, TooSlow):
        return None
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


def main(count=2000, seed=0):
    functions = random.Random(seed).sample(list(standard_functions()), count)
    warnings.simplefilter("error")  # Unverified output does not count.
    signal.signal(signal.SIGVTALRM, give_up)
    torchglass.decompile(main)
    gc.freeze()
    pairs = [(seconds(torchglass.decompile, code), peer) for code in functions if (peer := peer_seconds(code))]
    ours, theirs = (statistics.mean(times) * 1e3 for times in zip(*pairs, strict=True))
    figures = Figures(__file__)
    figures.against("All functions, over depyf", ours, theirs, f"ms each, for {len(pairs)} of {count}")
    figures.show("The median function, over depyf", statistics.median(a / b for a, b in pairs))
    return figures.status


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
