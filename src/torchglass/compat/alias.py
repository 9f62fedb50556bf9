"""`alias_depyf`. It may run as a process starts, so it imports next to nothing."""

from __future__ import annotations

import importlib
import sys
import warnings
from importlib.machinery import ModuleSpec
from types import ModuleType

import torchglass

_SUBMODULES = ("decompiler", "optimization")


def alias_depyf() -> None:
    """Make `import depyf` give torchglass in this process, whether or not depyf is installed.

    Call it before the code that imports depyf: a name that is already bound to the real one stays bound to it.
    """
    if (imported := sys.modules.get("depyf")) is not torchglass:
        if imported is not None:
            warnings.warn(
                "depyf was imported before alias_depyf(), and the modules that imported it still use it; "
                "call alias_depyf() first",
                stacklevel=2,
            )
        for name in [name for name in sys.modules if name.startswith("depyf.")]:
            del sys.modules[name]
        sys.modules["depyf"] = torchglass
    if not any(isinstance(finder, _Submodules) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Submodules())


class _Submodules:
    """Finds and loads `depyf.*`. Python itself would load second copies of our modules under those names."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        package, dot, submodule = name.partition(".")
        if package != "depyf" or not dot or sys.modules.get("depyf") is not torchglass:
            return None
        if submodule not in _SUBMODULES:
            offered = " and ".join(f"depyf.{each}" for each in _SUBMODULES)
            raise ModuleNotFoundError(
                f"No module named {name!r}: torchglass stands in for depyf here, and has only {offered}", name=name
            )
        return ModuleSpec(name, self)  # type: ignore[arg-type]  # importlib.abc.Loader is slow to import.

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        ours = importlib.import_module(module.__name__.replace("depyf", "torchglass", 1))
        if module.__name__ == "depyf.decompiler":
            vars(ours)["Decompiler"] = torchglass.Decompiler  # Where depyf defines it.
        sys.modules[module.__name__] = ours  # An import gives whatever it finds here afterwards.
