"""Tells the user's files from those of libraries, by their paths alone: a record may come from another machine."""

from __future__ import annotations

import functools
import re
import sys

_INSTALLED = re.compile(r"/(?:site|dist)-packages/|/lib(?:64)?/python\d\.\d+t?/|/Python\d+/Lib/|^<frozen ")
_IN_WINDOWS_LIB = re.compile(r"(?:[A-Za-z]:|/)/.*/[Ll]ib/(\w+)")
"""conda and uv keep Python's own modules there, under any prefix. So may a user, and the name has to tell."""
_PATH = re.compile(r"""(?:[A-Za-z]:\\|(?<![\w.])/)[^\s'",]*""")
_TORCH = re.compile(
    r"-packages/torch(?:glass)?/|/src/torchglass/"
    r"|/torch/(?:_\w+|amp|ao|autograd|compiler|cuda|distributed|distributions|export|fx|nn|optim|testing|utils)/"
    r"|/torch/(?:_\w+|functional|library|overrides)\.py$"
)


@functools.lru_cache(4096)
def is_torch(file: str) -> bool:
    """Whether it is part of PyTorch, installed or checked out, or of torchglass."""
    return bool(_TORCH.search(file.replace("\\", "/"))) or file.startswith("<eval_with_key>")


@functools.lru_cache(4096)
def is_library(file: str) -> bool:
    path = file.replace("\\", "/")
    module = found[1] if (found := _IN_WINDOWS_LIB.match(path)) else None
    return is_torch(file) or bool(_INSTALLED.search(path)) or module in sys.stdlib_module_names


def without_paths(text: str) -> str:
    return _PATH.sub("", text)


def is_standard(file: str) -> bool:
    """Whether it is part of PyTorch or of Python, which nobody is going to edit."""
    return is_torch(file) or (is_library(file) and "-packages" not in file)


def module_name_of(file: str) -> str:
    """Name the module that an installed file is, or return nothing."""
    path = re.search(r"(?:.*-packages/|.*/(?=torch/))(.*?)(?:/__init__)?\.py$", file.replace("\\", "/"))
    return path[1].replace("/", ".") if path else ""


def package_of(file: str) -> str:
    """Name the installed package that a file belongs to, or return nothing."""
    match = re.search(r".*-packages[/\\](\w+)", file)
    return match[1] if match else ""
