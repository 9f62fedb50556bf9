"""Prepares each Python process of a contained run, before the program starts."""

from __future__ import annotations

import contextlib
import errno
import functools
import os
import sys
from collections.abc import Callable, Iterable
from typing import Any

from torchglass.containment import linux
from torchglass.containment.layer import Layer
from torchglass.containment.plan import CACHE_VARIABLES, LANDLOCK, UNCONTAINED, VARIABLE, Plan, is_under
from torchglass.messages import say

TEMPORARY_VARIABLE = "TORCHGLASS_TMPDIR"
"""The temporary folder that the program would have had. TMPDIR names one that native code can write to."""
_for_good = contextlib.ExitStack()


def is_contained() -> bool:
    """Say whether the kernel keeps this process from changing the user's files."""
    plan = Plan.of_this_process() if VARIABLE in os.environ else None
    return plan is not None and plan.method != UNCONTAINED and plan.keeper in linux.ancestors()


def start() -> None:
    plan = Plan.of_this_process()
    if not is_contained():
        if plan.is_strict:
            say("Error: a daemon or another machine started this process, so its writes cannot be contained.")
            os._exit(1)
        return
    if plan.method == LANDLOCK:
        _redirect(plan)
    for name in ("rename", "replace"):
        setattr(os, name, functools.wraps(original := getattr(os, name))(functools.partial(_rename, original)))


def hide(files: Iterable[str]) -> None:
    """Take files out of the run's view, with the folders that held nothing else. The files themselves stay."""
    for file in files:
        if is_contained() and not is_under(os.path.realpath(file), Plan.of_this_process().writable):
            with contextlib.suppress(OSError):
                os.unlink(file)
                os.removedirs(os.path.dirname(file))


def _redirect(plan: Plan) -> None:
    from torchglass.containment.redirection import redirected, temporary_files_in

    layer = Layer(f"{plan.layer}/files", plan.writable)
    _for_good.enter_context(redirected(layer))
    import tempfile  # Not before: its imports look at which functions `os` has.

    # `gettempdir()`, where the compile caches are, stays what it would have been.
    tempfile.tempdir = os.environ[TEMPORARY_VARIABLE]
    _for_good.enter_context(temporary_files_in(f"{plan.layer}/tmp"))
    set_variable = type(os.environ).__setitem__

    def with_writable_caches(environment: Any, name: Any, value: Any) -> None:
        """Compilers write into a cache natively, so one that the program names must really be writable."""
        if name in CACHE_VARIABLES and not layer.find(value).is_direct:
            value = os.path.join(plan.layer, "caches", name)
        set_variable(environment, name, value)

    type(os.environ).__setitem__ = with_writable_caches  # type: ignore[method-assign]
    os.environ.update({name: os.environ[name] for name in CACHE_VARIABLES if os.environ.get(name)})


def _rename(original: Callable[..., None], src: Any, dst: Any, **folders: Any) -> None:
    """Rename, or copy where containment makes two folders of one disk look like different devices."""
    try:
        original(src, dst, **folders)
    except OSError as error:
        if error.errno != errno.EXDEV or folders or sys._getframe(1).f_globals.get("__name__") == "shutil":
            raise
        import shutil

        if os.path.isdir(dst):
            os.rmdir(dst)
        shutil.move(src, dst)
