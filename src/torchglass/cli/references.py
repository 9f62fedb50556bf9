"""Finds the object that `MODULE:NAME` on a command line refers to."""

from __future__ import annotations

import contextlib
import difflib
import importlib
import os
import sys
from types import ModuleType

from torchglass.cli.errors import BadInput


def resolve(reference: str) -> object:
    """Import the module as `python -m` would find it, and follow the dotted name inside it."""
    module_name, _, path = reference.partition(":")
    if not path or not module_name or module_name.startswith("."):
        raise BadInput(f"{reference!r} is not of the form MODULE:NAME, such as json.decoder:JSONDecoder.decode.")
    found: object = _import(module_name)
    owner = f"module {module_name!r}"
    for name in path.split("."):
        try:
            found = getattr(found, name)
        except AttributeError:
            close = difflib.get_close_matches(name, dir(found), n=1)
            raise BadInput(f"no {name!r} in {owner}." + (f" Did you mean {close[0]!r}?" if close else "")) from None
        owner = repr(name)
    return found


def _import(name: str) -> ModuleType:
    sys.path.insert(0, os.getcwd())
    try:
        with contextlib.redirect_stdout(sys.stderr):  # What the module prints is not the command's output.
            return importlib.import_module(name)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
            advice = " Name a module as `import` does, without the `.py`." if name.endswith(".py") else ""
            raise BadInput(f"no module {name!r}.{advice}") from None
        raise BadInput(f"importing {name!r} raised {type(error).__name__}: {error}") from None
