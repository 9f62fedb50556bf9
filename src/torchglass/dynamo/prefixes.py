"""Notices when the program exchanges names with the module that `torch.compile` returns, which puts `_orig_mod.` first.

Dynamo looks through that module when it traces, so what is wrapped here never reaches a graph or a guard.
"""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any

import torch

from torchglass.dynamo import patches, stack
from torchglass.dynamo.private import find
from torchglass.formats.global_names import PREFIX

_LISTING = ("named_parameters", "named_buffers", "named_modules", "state_dict")
_LOADING = "load_state_dict"


@contextlib.contextmanager
def observing(observer: Callable[[str], None]) -> Iterator[None]:
    """Call `observer` with the method's name, once for each line outside PyTorch that calls it."""
    seen: set[object] = set()

    def report(name: str, method: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        result, caller = method(*args, **kwargs), sys._getframe(patches.FRAMES_AROUND)
        file = caller.f_code.co_filename
        is_news = (key := (file, caller.f_lineno, name)) not in seen and not file.startswith(stack.TORCH)
        if is_news and (name != _LOADING or _has_missed(result)):
            seen.add(key)
            patches.unseen(observer, name)
        return result

    for function in report, _has_missed:
        patches.skip_code(function.__code__)
    with contextlib.ExitStack() as undo:
        owners = dict.fromkeys(_LISTING, find("_dynamo.eval_frame:OptimizedModule")) | {_LOADING: torch.nn.Module}
        for name, owner in owners.items():
            undo.enter_context(patches.around(owner, name, functools.partial(report, name)))
        yield


def _has_missed(loaded: Any) -> bool:
    """Say whether a key was left out of a module, which has it but for the prefix."""
    plain = set()
    for key in loaded.unexpected_keys:
        plain.add(key.replace(PREFIX, ""))
    for key in loaded.missing_keys:  # noqa: SIM110  A comprehension is a frame of its own, which Dynamo would take up.
        if key.replace(PREFIX, "") in plain:
            return True
    return False
