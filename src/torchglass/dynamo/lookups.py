"""Reports the outcome of each search of Dynamo's cache, and the code that it leads to."""

from __future__ import annotations

import contextlib
from collections import deque
from collections.abc import Callable, Iterator
from types import CodeType

from torchglass.dynamo import patches
from torchglass.dynamo.private import find

_set_hook = find("_C:_dynamo.eval_frame.set_guard_complete_hook")
_set_run_hook = find("_C:_dynamo.eval_frame.set_bytecode_debugger_callback")
REPORTS_RUNS = _set_run_hook is not None


@contextlib.contextmanager
def noting_runs(codes: deque[CodeType]) -> Iterator[None]:
    """Append each transformed code that is about to run, if this release reports those.

    PyTorch aborts the process if this callback raises. A signal's handler can raise in any Python function, so the
    callback must not be one.
    """
    earlier = find("_C:_dynamo.eval_frame.get_bytecode_debugger_callback")() if REPORTS_RUNS else None
    if REPORTS_RUNS:
        _set_run_hook(codes.append)
    try:
        yield
    finally:
        if REPORTS_RUNS:
            _set_run_hook(earlier)


@contextlib.contextmanager
def observing(observer: Callable[[bool], None]) -> Iterator[None]:
    """Tell `observer` whether a variant's guards held, for each call of a frame that has variants."""
    if _set_hook is None:
        yield
        return

    def hook(is_hit: bool) -> bool:
        if is_active:
            observer(is_hit)
        return earlier(is_hit) if earlier else is_hit

    patches.skip_code(hook.__code__)
    is_active, earlier = True, _set_hook(hook)
    try:
        yield
    finally:
        is_active = False
        if (present := _set_hook(earlier)) is not hook:  # The program has set its own since.
            _set_hook(present)
