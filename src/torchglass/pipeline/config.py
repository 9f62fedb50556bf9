"""Reads `--config`: a TOML file or a dictionary, whose keys are the long options."""

from __future__ import annotations

import codecs
import os
import sys
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from torchglass.pipeline import values
from torchglass.pipeline.errors import OptionError, unknown

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_SYNONYMS = {"g": "grad", "function": "fn", "opts": "opt", "passes": "opt"}


def read(source: str, resolve: values.Resolver, options: Collection[str]) -> dict[str, Any]:
    source = source.strip()
    is_file = os.path.isfile(source) or not values.is_reference(source)
    found = _toml(source) if is_file else resolve(source)
    if not isinstance(found, Mapping):
        raise OptionError(f"--config takes a TOML file or a dictionary, and {source} is a {type(found).__name__}.")
    settings = {}
    for key, value in found.items():
        name = str(key).lower().replace("-", "_").lstrip("_")
        name = _SYNONYMS.get(name, name)
        if name == "no_beautify":
            name, value = "beautify", not value if isinstance(value, bool) else value
        if name not in options:
            raise unknown("option", str(key), options, f"The keys of {source} must be among: {', '.join(options)}.")
        if name in settings:
            raise OptionError(f"{source} sets {name!r} twice. Keep one.")
        settings[name] = value
    return settings


def _toml(path: str) -> dict[str, Any]:
    try:
        data = Path(os.path.expanduser(path)).read_bytes()
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        raise OptionError(f"cannot read {path}: {reason}. --config takes a TOML file or MODULE:DICT.") from None
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # As PowerShell's `>` writes.
    try:
        return dict(tomllib.loads(data.decode("utf-16" if is_utf16 else "utf-8-sig")))
    except UnicodeDecodeError:
        raise OptionError(f"{path} is not UTF-8, as TOML must be. Save it in that encoding.") from None
    except tomllib.TOMLDecodeError as error:
        raise OptionError(f"{path} is not valid TOML: {error}.") from None
