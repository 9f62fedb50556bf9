"""Notices when the program exchanges names with the module that `torch.compile` returns, which puts `_orig_mod.` first.

Dynamo looks through that module when it traces, so what is wrapped here never reaches a graph or a guard.
"""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any

from torchglass.dynamo import patches, stack
from torchglass.dynamo.private import find
from torchglass.formats.global_names import PREFIX

_METHODS = ("named_parameters", "named_buffers", "named_modules", "state_dict", "load_state_dict")


@contextlib.contextmanager
def observing(observer: Callable[[str], None]) -> Iterator[None]:
    """Call `observer` with the method's name, once for each line outside PyTorch that calls it."""
    seen: set[object] = set()

    def report(name: str, method: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        result, caller = method(*args, **kwargs), sys._getframe(patches.FRAMES_AROUND)
        file = caller.f_code.co_filename
        if (key := (file, caller.f_lineno, name)) not in seen and not file.startswith(stack.TORCH):
            seen.add(key)
            missing = getattr(result, "missing_keys", ()) if name == "load_state_dict" else ()
            if name != "load_state_dict" or (missing and missing[0].removeprefix(PREFIX) in result.unexpected_keys):
                patches.unseen(observer, name)
        return result

    patches.skip_code(report.__code__)
    with contextlib.ExitStack() as undo:
        for name in _METHODS:
            wrapper = find("_dynamo.eval_frame:OptimizedModule")
            undo.enter_context(patches.around(wrapper, name, functools.partial(report, name)))
        yield
