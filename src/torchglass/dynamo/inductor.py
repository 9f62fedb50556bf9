"""Makes Inductor say which of the user's lines each kernel computes."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from torch._functorch import config as autograd_config
from torch._inductor import config

from torchglass.dynamo import features

_asked_by_us = False


@contextlib.contextmanager
def tracking_lines() -> Iterator[None]:
    """This bypasses the graph caches, whose lines are those of the program that filled them. Built kernels stay."""
    global _asked_by_us
    switch = "provenance_tracking_level" if hasattr(config.trace, "provenance_tracking_level") else "enabled"
    wanted: list[tuple[Any, dict[str, object]]] = [
        (config, {"fx_graph_cache": False, "fx_graph_remote_cache": False}),
        (autograd_config, {"enable_autograd_cache": False, "enable_remote_autograd_cache": False}),
    ]
    with contextlib.ExitStack() as undo:
        for module, settings in wanted:
            undo.enter_context(module.patch({name: value for name, value in settings.items() if hasattr(module, name)}))
        if not getattr(config.trace, switch) and features.PROVENANCE.is_present():
            undo.enter_context(config.patch({f"trace.{switch}": 1}))
            _asked_by_us = True
        try:
            yield
        finally:
            _asked_by_us = False


def provenance() -> contextlib.AbstractContextManager[None]:
    """For the option of that name."""
    return tracking_lines()


def tracks_lines_for_us() -> bool:
    """Whether the marks that tracking leaves in a wrapper are there only because of `tracking_lines`."""
    return _asked_by_us
