"""Takes note of Dynamo's settings, and puts such a note in force for a while."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Iterator
from typing import Any

from torchglass.dynamo.private import find

Settings = dict[tuple[Any, str], object]
_MODULES = ("_dynamo.config", "fx.experimental._config")


def present() -> Settings:
    keys = ((module, key) for module in map(find, _MODULES) for key, entry in module._config.items() if _is_live(entry))
    values = (((module, key), getattr(module, key)) for module, key in keys)
    return {key: copy.copy(value) for key, value in values if isinstance(value, bool | int | str | set | None)}


def _is_live(entry: Any) -> bool:
    """Reading a deprecated setting gives a warning."""
    return not (getattr(entry, "deprecated", False) or getattr(entry, "alias", None))


def changed(before: Settings, after: Settings) -> Settings:
    return {key: value for key, value in after.items() if before.get(key) != value}


@contextlib.contextmanager
def applied(settings: Settings) -> Iterator[None]:
    """Whatever else the block sets is undone too."""
    before = present()
    try:
        _set(settings)
        yield
    finally:
        _set(changed(present(), before))


def _set(settings: Settings) -> None:
    for (module, key), value in settings.items():
        setattr(module, key, copy.copy(value))
