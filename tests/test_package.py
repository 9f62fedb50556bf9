import inspect
import re

import pytest
from support import python

import torchglass


def test_importing_is_cheap_and_needs_neither_torch_nor_click(tmp_path):
    program = "import sys; before = set(sys.modules); import torchglass; print(*sorted(set(sys.modules) - before))"
    runs = [python("-X", "importtime", "-c", program, cwd=tmp_path) for _ in range(3)]
    assert set(runs[0].stdout.split()) <= {"torchglass", "importlib", "importlib._bootstrap", "warnings"} | {
        "importlib._bootstrap_external"
    }
    microseconds = [int(re.search(r"(\d+) \| torchglass$", run.stderr, re.MULTILINE)[1]) for run in runs]
    assert min(microseconds) < 50_000


def test_neither_the_public_names_nor_the_command_line_import_torch(tmp_path):
    program = (
        "import sys, torchglass.cli, torchglass.optimization; from torchglass import *; print('torch' in sys.modules)"
    )
    assert python("-c", program, cwd=tmp_path).stdout == "False\n"


def test_the_public_names():
    assert dir(torchglass) == [
        "Decompiler",
        "Dump",
        "DumpError",
        "__version__",
        "alias_depyf",
        "debug",
        "debug_guard_failures",
        "decompile",
        "decompiler",
        "get_include",
        "install",
        "load",
        "optimization",
        "prepare_debug",
        "set_trace",
        "setup_compilation_debugging",
        "uninstall",
    ]
    assert all(getattr(torchglass, name) for name in dir(torchglass))
    assert issubclass(torchglass.decompiler.DecompilationError, Exception)
    folder, *options = inspect.signature(torchglass.prepare_debug).parameters.values()
    assert folder.name == "dump_src_dir"
    assert [option.name for option in options if option.kind is option.KEYWORD_ONLY] == [
        "run_source",
        "stage",
        "provenance",
    ]
    with pytest.raises(AttributeError, match="no attribute 'nothing'"):
        _ = torchglass.nothing
