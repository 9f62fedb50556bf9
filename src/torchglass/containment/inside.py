"""Prepares each Python process of a contained run, before the program starts."""

from __future__ import annotations

import contextlib
import errno
import functools
import os
import sys
from collections.abc import Callable
from typing import Any

from torchglass import import_hooks
from torchglass.containment import linux
from torchglass.containment.layer import Layer
from torchglass.containment.plan import CACHE_VARIABLES, LANDLOCK, UNCONTAINED, VARIABLE, Plan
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


def _redirect(plan: Plan) -> None:
    from torchglass.containment.redirection import redirected

    layer = Layer(f"{plan.layer}/files", plan.writable)
    _for_good.enter_context(redirected(layer))
    import_hooks.when_imported("tempfile", functools.partial(_keep_temporary_folder, os.environ["TMPDIR"]))
    set_variable = type(os.environ).__setitem__

    def with_writable_caches(environment: Any, name: Any, value: Any) -> None:
        """Compilers write into a cache natively, so one that the program names must really be writable."""
        if name in CACHE_VARIABLES and not layer.find(value).is_direct:
            value = os.path.join(plan.layer, "caches", name)
        set_variable(environment, name, value)

    type(os.environ).__setitem__ = with_writable_caches  # type: ignore[method-assign]
    os.environ.update({name: os.environ[name] for name in CACHE_VARIABLES if os.environ.get(name)})


def _keep_temporary_folder(writable: str, tempfile: Any) -> None:
    """New temporary files go where native code can write them. `gettempdir()`, where caches are, stays as it was."""
    sanitize = tempfile._sanitize_params
    tempfile.tempdir = os.environ[TEMPORARY_VARIABLE]

    def in_writable_folder(prefix: Any, suffix: Any, folder: Any) -> Any:
        prefix, suffix, folder, kind = sanitize(prefix, suffix, folder)
        if os.fsdecode(folder) == os.environ.get(TEMPORARY_VARIABLE):
            folder = os.fsencode(writable) if kind is bytes else writable
        return prefix, suffix, folder, kind

    tempfile._sanitize_params = in_writable_folder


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
