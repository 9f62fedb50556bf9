"""Runs patched copies of the program's files under the files' own names. The files themselves are not touched."""

from __future__ import annotations

import contextlib
import importlib.machinery
import importlib.util
import linecache
import os
import sys
import tokenize
from collections.abc import Collection, Iterator, Sequence
from importlib.machinery import ModuleSpec
from types import CodeType
from typing import Any

_RUNNER = os.path.join(os.path.dirname(__file__), "boot", "run_copy.py")
_for_good = contextlib.ExitStack()


def serve(copies: dict[str, str]) -> None:
    if not copies:
        return
    if os.path.realpath(sys.argv[0]) in copies:
        options = sys.orig_argv[1 : len(sys.orig_argv) - len(sys.argv)]
        os.execv(sys.executable, [sys.executable, *options, _RUNNER, *sys.argv])
    loader: Any = importlib.machinery.SourceFileLoader
    get_code = loader.get_code

    def code_of_copy(self: Any, name: str) -> CodeType:
        if os.path.realpath(self.path) not in copies:
            return get_code(self, name)  # type: ignore[no-any-return]
        with open(copies[os.path.realpath(self.path)], "rb") as copy:
            return compile(copy.read(), self.path, "exec", dont_inherit=True)

    loader.get_code = code_of_copy
    _for_good.enter_context(shown(copies))
    sys.meta_path.append(_NewFiles([file for file in copies if not os.path.exists(file)]))


class _NewFiles:
    """Finds the modules that only a patch has."""

    def __init__(self, files: Collection[str]) -> None:
        self._files = files

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        folders = sys.path if path is None else path
        files = (os.path.realpath(os.path.join(each, f"{name.rpartition('.')[2]}.py")) for each in folders)
        file = next((each for each in files if each in self._files), None) if self._files else None
        return importlib.util.spec_from_file_location(name, file) if file else None


@contextlib.contextmanager
def shown(copies: dict[str, str]) -> Iterator[None]:
    """Have `linecache`, and so tracebacks and the recorder, read the copies."""
    reader: Any = tokenize
    earlier = reader._builtin_open
    reader._builtin_open = lambda file, *args: earlier(copies.get(os.path.realpath(file), file), *args)
    _forget(copies)
    try:
        yield
    finally:
        reader._builtin_open = earlier
        _forget(copies)


def _forget(files: Collection[str]) -> None:
    for name in [name for name in linecache.cache if os.path.realpath(name) in files]:
        del linecache.cache[name]
