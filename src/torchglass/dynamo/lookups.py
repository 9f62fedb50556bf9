"""Reports the outcome of each search of Dynamo's cache, and the code that it leads to.

PyTorch aborts the process if one of these callbacks raises. A signal's handler can raise inside any Python function, so
they are made of built-in ones.
"""

from __future__ import annotations

import contextlib
import functools
from collections import deque
from collections.abc import Callable, Iterator
from types import CodeType
from typing import Any

from torchglass.dynamo import patches
from torchglass.dynamo.private import find

_set_hook = find("_C:_dynamo.eval_frame.set_guard_complete_hook")
_set_run_hook = find("_C:_dynamo.eval_frame.set_bytecode_debugger_callback")
REPORTS_RUNS = _set_run_hook is not None


@contextlib.contextmanager
def noting_runs(codes: deque[CodeType]) -> Iterator[None]:
    """Append each transformed code that is about to run, if this release reports those."""
    earlier = find("_C:_dynamo.eval_frame.get_bytecode_debugger_callback")() if REPORTS_RUNS else None
    if REPORTS_RUNS:
        _set_run_hook(codes.append)
    try:
        yield
    finally:
        if REPORTS_RUNS:
            _set_run_hook(earlier)


@contextlib.contextmanager
def counting_misses() -> Iterator[Callable[[], int]]:
    """Yield what says how often a frame had variants, and the guards of none of them held."""
    on_miss = functools.lru_cache(maxsize=0)(bool)
    count_and_return = type("Answers", (dict,), {"__missing__": staticmethod(on_miss)})({True: True}).__getitem__

    def before_the_programs_own(is_hit: bool) -> object:
        return earlier(count_and_return(is_hit))

    patches.skip_code(before_the_programs_own.__code__)
    set_hook: Any = _set_hook or (lambda hook: None)
    earlier = set_hook(None)
    set_hook(hook := before_the_programs_own if earlier else count_and_return)
    try:
        yield lambda: on_miss.cache_info().misses
    finally:
        if (present := set_hook(earlier)) is not hook:  # The program has set its own since.
            set_hook(present)
