"""Gives the compiler empty caches or warm ones, and measures what its first use costs in any process."""

from __future__ import annotations

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from torchglass.dynamo.private import find
from torchglass.tuning.protocol import FirstCompile, Survey

_PROBE_SECONDS = 300
_IN_A_NEW_PROCESS = "from torchglass.tuning import caches; print(caches.first_use({!r}, {!r}))"
_REMOTE = ("fx_graph_remote_cache", "autotune_remote_cache", "bundled_autotune_remote_cache")


def forget_compiled_code() -> None:
    """Empty what the process holds in memory."""
    torch._dynamo.reset()
    find("_inductor.utils:clear_caches", "_inductor.utils:clear_inductor_caches")()


@contextlib.contextmanager
def empty(shared: Path) -> Iterator[None]:
    """Compile into a new folder, and add what that has to the shared one afterwards."""
    with tempfile.TemporaryDirectory(dir=shared.parent, ignore_cleanup_errors=True) as folder:
        os.environ.update(TORCHINDUCTOR_CACHE_DIR=folder, TRITON_CACHE_DIR=os.path.join(folder, "triton"))
        forget_compiled_code()
        config = find("_inductor.config")
        with config.patch({name: False for name in _REMOTE if hasattr(config, name)}):
            yield
        with contextlib.suppress(OSError):
            shutil.copytree(folder, shared, dirs_exist_ok=True)


def first_use(backend: str | None, device: str) -> float:
    """Return how much longer the first compile of a small function takes than that of another."""
    keywords: dict[str, Any] = {"backend": backend} if backend else {}
    times = []
    for function in (lambda x: x.sin() + 1, lambda x: x.cos() + 2):
        began = time.perf_counter()
        with torch.inference_mode(False), torch.enable_grad():
            torch.compile(function, **keywords)(torch.ones(64, device=device, requires_grad=True))
        times.append(time.perf_counter() - began)
    return max(0, times[0] - times[1])


def first_compile(survey: Survey, shared: Path, needs_warm: bool) -> FirstCompile:
    """Pay for the first compile of this process, so that no candidate does."""
    backend, device = survey.backend, "cuda" if survey.has_cuda else "cpu"
    with empty(shared):
        try:
            cold = warm = first_use(backend, device)
        except Exception:  # Each candidate will then fail by itself, with the reason.
            return FirstCompile()
        if survey.is_inductor and needs_warm:
            command = [sys.executable, "-c", _IN_A_NEW_PROCESS.format(backend, device)]
            path = os.pathsep.join([*filter(None, sys.path), str(Path(__file__).parents[2])])
            with contextlib.suppress(subprocess.SubprocessError, ValueError, IndexError):
                environment = os.environ | {"PYTHONPATH": path}
                said = subprocess.check_output(command, env=environment, timeout=_PROBE_SECONDS)
                warm = min(cold, float(said.split()[-1]))
    return FirstCompile(cold, warm)
