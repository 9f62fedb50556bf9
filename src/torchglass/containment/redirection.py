"""Sends Python's file operations through a `Layer`, and those of the native functions that models are saved with."""

from __future__ import annotations

import builtins
import contextlib
import functools
import importlib
import io
import os
import stat
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

from torchglass import import_hooks
from torchglass.containment.layer import Entry, Layer
from torchglass.containment.plan import WRITING

_READERS = ("stat", "access", "statvfs", "getxattr", "listxattr", "chdir")
_LINK_READERS = ("lstat", "readlink")
_CHANGERS = ("chmod", "chown", "utime", "truncate", "setxattr", "removexattr")
_NATIVE: dict[str, list[tuple[str, int, str, bool]]] = {
    "torch.serialization": [("_open_zipfile_writer_file.__init__", 1, "name", True)],
    "torch": [("UntypedStorage.from_file", 0, "filename", False)],
    "safetensors._safetensors_rust": [("serialize_file", 1, "filename", True), ("safe_open", 0, "filename", False)],
    "tokenizers": [("Tokenizer.save", 1, "path", True), ("Tokenizer.from_file", 0, "path", False)],
}
"""For each module, its functions that open a path natively: the path's position and keyword, and whether they write."""


class _Replacement:
    """Stands in for a built-in function. Like that, it does not become a method when a class holds it."""

    def __init__(self, original: Any, redirected: Callable[..., Any], thread: int | None) -> None:
        functools.update_wrapper(self, original, updated=())
        self._original, self._redirected, self._thread = original, redirected, thread

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self._thread not in (None, threading.get_ident()):
            return self._original(*args, **kwargs)
        return self._redirected(self._original, *args, **kwargs)

    def __reduce__(self) -> str:
        return str(self._original.__name__)


@contextlib.contextmanager
def redirected(layer: Layer, *, only_this_thread: bool = False) -> Iterator[None]:
    operations, thread = _Operations(layer), threading.get_ident() if only_this_thread else None
    with contextlib.ExitStack() as undo:

        def replace(owners: list[Any], name: str, redirection: Callable[..., Any], is_method: bool = False) -> None:
            original = getattr(owners[0], name)
            replacement = _Replacement(original, redirection, thread)
            undo.callback(setattr, replacement, "_thread", -1)  # A module may have imported it by name since.
            for owner in owners:
                undo.callback(setattr, owner, name, vars(owner).get(name, original))
                setattr(owner, name, (lambda *args, **kw: replacement(*args, **kw)) if is_method else replacement)
            for supported in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
                if original in supported:
                    supported.add(replacement)
                    undo.callback(supported.discard, replacement)

        def replace_native(module: Any) -> None:
            for path, position, keyword, writes in _NATIVE[module.__name__]:
                *way, name = path.split(".")
                owner = functools.reduce(getattr, way, module)
                # A package that was imported earlier has copied the name to its other modules.
                package, original = module.__name__.partition(".")[0], getattr(owner, name)
                modules = [each for key, each in list(sys.modules.items()) if key.partition(".")[0] == package]
                copies = (
                    [] if way else [each for each in modules if each is not owner and vars(each).get(name) is original]
                )
                redirection = functools.partial(operations.native, position, keyword, writes)
                replace([owner, *copies], name, redirection, is_method=bool(way and position))

        for name, redirection in operations.of_os().items():
            if hasattr(os, name):
                replace([os, importlib.import_module(os.name)], name, redirection)  # Imports use the second.
        replace([io, importlib.import_module("_io"), builtins], "open", operations.open_file)
        for name in _NATIVE:
            undo.callback(import_hooks.when_imported(name, replace_native))
        yield


@contextlib.contextmanager
def temporary_files_in(writable: str, *, only_this_thread: bool = False) -> Iterator[None]:
    """Have `tempfile` make its files in a folder where native code finds them. `gettempdir()` stays as it is."""
    tempfile: Any = importlib.import_module("tempfile")

    def in_writable_folder(sanitize: Any, *parameters: Any) -> Any:
        prefix, suffix, folder, kind = sanitize(*parameters)
        if os.fsdecode(folder) == tempfile.gettempdir():
            folder = os.fsencode(writable) if kind is bytes else writable
        return prefix, suffix, folder, kind

    original, thread = tempfile._sanitize_params, threading.get_ident() if only_this_thread else None
    tempfile._sanitize_params = _Replacement(original, in_writable_folder, thread)
    try:
        yield
    finally:
        tempfile._sanitize_params = original


class _Operations:
    """Each method gets the original function, and then its arguments."""

    def __init__(self, layer: Layer) -> None:
        self._layer = layer

    def of_os(self) -> dict[str, Callable[..., Any]]:
        layer = self._layer

        def on_path(place: Callable[[Entry], str], follows: bool) -> Callable[..., Any]:
            return functools.partial(self._on_path, place, follows)

        return {
            **dict.fromkeys(_READERS, on_path(layer.for_reading, True)),
            **dict.fromkeys(_LINK_READERS, on_path(layer.for_reading, False)),
            **dict.fromkeys(_CHANGERS, on_path(layer.for_writing, True)),
            **dict.fromkeys(("mkdir", "mkfifo"), on_path(layer.for_making, False)),
            **dict.fromkeys(("unlink", "remove"), functools.partial(self._remove, False)),
            **dict.fromkeys(("rename", "replace"), self._rename),
            "rmdir": functools.partial(self._remove, True),
            "open": self._open,
            "symlink": self._symlink,
            "link": self._link,
            "listdir": self._listdir,
            "scandir": self._scandir,
            "getcwd": lambda original: layer.as_seen(original()),
        }

    def open_file(self, original: Any, file: Any, *args: Any, **kwargs: Any) -> Any:
        if len(args) < 7 and kwargs.get("opener") is None:
            kwargs["opener"] = lambda path, flags: os.open(path, flags, 0o666)
        return original(file, *args, **kwargs)

    def native(self, position: int, keyword: str, writes: bool, original: Any, *args: Any, **kwargs: Any) -> Any:
        entry = self._layer.find(kwargs[keyword] if keyword in kwargs else args[position])
        path = self._layer.for_writing(entry, keep_contents=False) if writes else entry.real
        if keyword in kwargs:
            return original(*args, **{**kwargs, keyword: path})
        return original(*args[:position], path, *args[position + 1 :], **kwargs)

    def _on_path(
        self, place: Callable[[Entry], str], follows: bool, original: Any, path: Any, *args: Any, **kwargs: Any
    ) -> Any:
        if isinstance(path, int):
            return original(path, *args, **kwargs)
        follows = follows and kwargs.get("follow_symlinks", True)
        try:
            real = place(self._layer.find(path, kwargs.pop("dir_fd", None), follows))
            return original(os.fsencode(real) if isinstance(path, bytes) else real, *args, **kwargs)
        except OSError as error:
            error.filename = os.fspath(path)
            raise

    def _open(self, original: Any, path: Any, flags: int, mode: int = 0o777, *, dir_fd: int | None = None) -> Any:
        def place(entry: Entry) -> str:
            if flags & os.O_CREAT and flags & os.O_EXCL:
                return self._layer.for_making(entry)
            if flags & WRITING:
                return self._layer.for_writing(entry, keep_contents=not flags & os.O_TRUNC)
            return self._layer.for_reading(entry)

        return self._on_path(place, not flags & (os.O_NOFOLLOW | os.O_EXCL), original, path, flags, mode, dir_fd=dir_fd)

    def _remove(self, is_folder: bool, original: Any, path: Any, *, dir_fd: int | None = None) -> None:
        entry = self._layer.find(path, dir_fd, follow=False)
        original(entry.real) if entry.is_direct else self._layer.remove(entry, is_folder)

    def _rename(
        self, original: Any, src: Any, dst: Any, *, src_dir_fd: int | None = None, dst_dir_fd: int | None = None
    ) -> None:
        self._layer.rename(self._layer.find(src, src_dir_fd, False), self._layer.find(dst, dst_dir_fd, False))

    def _symlink(self, original: Any, src: Any, dst: Any, target_is_directory: bool = False, **kwargs: Any) -> None:
        self._on_path(self._layer.for_making, False, lambda real: original(src, real), dst, **kwargs)

    def _link(self, original: Any, src: Any, dst: Any, **kwargs: Any) -> None:
        source = self._layer.for_writing(self._layer.find(src, kwargs.get("src_dir_fd"), follow=False))
        original(source, self._layer.for_making(self._layer.find(dst, kwargs.get("dst_dir_fd"), follow=False)))

    def _listdir(self, original: Any, path: Any = None) -> Any:
        names = self._layer.names_in(self._layer.find("." if path is None else path))
        return list(map(os.fsencode, names)) if isinstance(path, bytes) else names

    def _scandir(self, original: Any, path: Any = None) -> Any:
        path = "." if path is None else path
        entry = self._layer.find(path)
        given = "" if isinstance(path, int) else os.fspath(path)
        if entry.is_direct and os.path.abspath(given) == entry.path:
            return original(path)
        return _Listing(_DirEntry(entry.path, given, name) for name in self._listdir(None, path))


class _Listing:
    """Stands in for what `os.scandir` returns."""

    def __init__(self, entries: Iterator[_DirEntry]) -> None:
        self._entries = entries

    def __iter__(self) -> _Listing:
        return self

    __enter__ = __iter__

    def __next__(self) -> _DirEntry:
        return next(self._entries)

    def close(self, *exception: object) -> None:
        self._entries = iter(())

    __exit__ = close


class _DirEntry:
    """Stands in for `os.DirEntry`."""

    def __init__(self, folder: str, as_given: Any, name: Any) -> None:
        self.name, self.path = name, os.path.join(as_given, name)
        self._absolute = os.path.join(folder, os.fsdecode(name))

    def __fspath__(self) -> Any:
        return self.path

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        return os.stat(self._absolute, follow_symlinks=follow_symlinks)

    def inode(self) -> int:
        return self.stat(follow_symlinks=False).st_ino

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return self._is(stat.S_ISDIR, follow_symlinks)

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return self._is(stat.S_ISREG, follow_symlinks)

    def is_symlink(self) -> bool:
        return self._is(stat.S_ISLNK, False)

    def is_junction(self) -> bool:
        return False

    def _is(self, test: Callable[[int], bool], follow_symlinks: bool) -> bool:
        try:
            return test(self.stat(follow_symlinks=follow_symlinks).st_mode)
        except OSError:
            return False
