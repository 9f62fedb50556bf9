"""Runs at the start of each Python process under `torchglass record`.

It imports nothing of PyTorch's, since the program may have variables to set first, and leaves `sys.path` as it would
have been. Any Python that the command starts runs this, whether or not it has torchglass installed.
"""

from __future__ import annotations

import atexit
import importlib.machinery
import importlib.util
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from types import FrameType, ModuleType
    from typing import Any

_HERE = os.path.dirname(os.path.abspath(__file__))


class _AwaitsDynamo:
    """An import hook that starts the recording once Dynamo is imported, and then removes itself."""

    def __init__(self) -> None:
        self._variables = dict(os.environ)
        self._finish: Callable[[BaseException | None], None] | None = None

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name != "torch._dynamo":
            return None
        finders = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        if spec is None or spec.loader is None:
            return spec
        loader, execute = spec.loader, spec.loader.exec_module

        def execute_then_begin(module: ModuleType) -> None:
            del loader.exec_module
            execute(module)
            _once_pytorch_is_whole(self.begin)

        loader.exec_module = execute_then_begin  # type: ignore[method-assign]
        return spec

    def begin(self) -> None:
        if self in sys.meta_path:
            sys.meta_path.remove(self)
        try:
            _import_torchglass()
            importlib.import_module("torchglass.interrupts")
            self._finish = importlib.import_module("torchglass.recording.launch").begin(self._variables)
        except Exception as error:
            if interrupts := sys.modules.get("torchglass.interrupts"):
                interrupts.reraise_if_from_signal(error)
            print(f"torchglass: cannot record {sys.executable}: {type(error).__name__}: {error}", file=sys.stderr)

    def finish(self) -> None:
        if self._finish is not None:
            self._finish(getattr(sys, "last_value", None))


def _once_pytorch_is_whole(action: Callable[[], None]) -> None:
    """Run `action` once PyTorch is whole. Dynamo is often imported by a part that is itself half imported."""
    frame: FrameType | None = sys._getframe()
    outermost = None
    while frame is not None:
        spec: Any = frame.f_globals.get("__spec__")
        if getattr(spec, "_initializing", False) and spec.name.partition(".")[0] in ("torch", "functorch"):
            outermost = spec
        frame = frame.f_back
    if type(outermost) is not importlib.machinery.ModuleSpec:
        return action()

    # That import is under way, so it is too late to wrap its loader. Clearing the flag is the last that it does.
    class Watched(importlib.machinery.ModuleSpec):
        def __setattr__(self, name: str, value: object) -> None:
            super().__setattr__(name, value)
            if name == "_initializing" and not value:
                self.__class__ = importlib.machinery.ModuleSpec  # type: ignore[assignment]
                parent, _, child = self.name.rpartition(".")
                if parent and self.name in sys.modules:
                    setattr(sys.modules[parent], child, sys.modules[self.name])  # Python is about to.
                action()

    outermost.__class__ = Watched


def _import_torchglass() -> None:
    """The one that this file belongs to, without putting its neighbours on the path."""
    if "torchglass" not in sys.modules:
        spec = importlib.machinery.PathFinder.find_spec("torchglass", [os.path.normpath(f"{_HERE}/../../..")])
        assert spec is not None and spec.loader is not None
        sys.modules["torchglass"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules["torchglass"])


def _alias_depyf() -> None:
    try:
        _import_torchglass()
        sys.modules["torchglass"].alias_depyf()
    except Exception as error:
        print(f"torchglass: cannot stand in for depyf in {sys.executable}: {error!r}", file=sys.stderr)


def _boot() -> None:
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _HERE]
    if "TORCHGLASS_CONTAINED" in os.environ:
        _import_torchglass()
        importlib.import_module("torchglass.containment.inside").start()
    if "TORCHGLASS_DUMP" in os.environ:
        if "TORCHGLASS_AS_DEPYF" in os.environ:
            _alias_depyf()
        if first := os.environ.pop("TORCHGLASS_FIRST", None):
            _import_torchglass()
            importlib.import_module(first).start()
        if "TORCHGLASS_EXPERIMENT" in os.environ:
            _import_torchglass()
            importlib.import_module("torchglass.trials.inside").start()
        hook = _AwaitsDynamo()
        sys.meta_path.insert(0, hook)
        atexit.register(hook.finish)  # Registered first, so it runs after the program's own handlers.
        if "torch._dynamo" in sys.modules:  # A .pth file got there first.
            hook.begin()
    # This file hides the project's own sitecustomize, so hand over to it.
    if importlib.machinery.PathFinder.find_spec("sitecustomize") is not None:
        del sys.modules["sitecustomize"]
        importlib.import_module("sitecustomize")


if __name__ == "sitecustomize":
    _boot()
