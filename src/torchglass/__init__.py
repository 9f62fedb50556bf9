"""See what torch.compile did to a program."""

import importlib

__version__ = "0.1.0"
__all__ = [
    "Decompiler",
    "Dump",
    "DumpError",
    "__version__",
    "alias_depyf",
    "debug",
    "debug_guard_failures",
    "decompile",
    "get_include",
    "install",
    "load",
    "prepare_debug",
    "profile",
    "set_trace",
    "setup_compilation_debugging",
    "uninstall",
]

# Importing this package must stay cheap and must not import PyTorch, so each name loads on first use.
_HOMES = {
    "Decompiler": "compat.decompiler",
    "Dump": "reading",
    "DumpError": "dump.reader",
    "alias_depyf": "compat.alias",
    "debug": "stepping.session",
    "debug_guard_failures": "torch_logs.session",
    "decompile": "decompiler",
    "get_include": "stepping.native",
    "install": "torch_logs.bytecode",
    "load": "reading",
    "load_ipython_extension": "notebook",
    "prepare_debug": "recording.session",
    "profile": "trials.live",
    "set_trace": "stepping.pause",
    "setup_compilation_debugging": "torch_logs.session",
    "uninstall": "torch_logs.bytecode",
}
_MODULES = ("decompiler", "optimization", "pipeline")

TYPE_CHECKING = False  # `typing` alone would take longer to import than this package.
if TYPE_CHECKING:
    from torchglass.compat.alias import alias_depyf
    from torchglass.compat.decompiler import Decompiler
    from torchglass.decompiler import decompile
    from torchglass.dump.reader import DumpError
    from torchglass.reading import Dump, load
    from torchglass.recording.session import prepare_debug
    from torchglass.stepping.native import get_include
    from torchglass.stepping.pause import set_trace
    from torchglass.stepping.session import debug
    from torchglass.torch_logs.bytecode import install, uninstall
    from torchglass.torch_logs.session import debug_guard_failures, setup_compilation_debugging
    from torchglass.trials.live import profile
else:

    def __getattr__(name: str) -> object:
        if name in _MODULES:
            return importlib.import_module(f"{__name__}.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return [*__all__, *_MODULES]


del TYPE_CHECKING
