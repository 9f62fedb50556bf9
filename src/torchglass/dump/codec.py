"""Events to lines of JSON and back. The annotations in `events` and `checks` are the schema."""

from __future__ import annotations

import dataclasses
import functools
import json
import types
import typing
from typing import Any

from torchglass.dump import checks, events
from torchglass.dump.events import FORMAT, Event, Start

OPENING = b'{"format": %d, "event": "Start"' % FORMAT
"""How every record of this format begins."""

_KINDS = {
    name: kind
    for module in (events, checks)
    for name, kind in vars(module).items()
    if isinstance(kind, type) and issubclass(kind, Event)
}
_hints = functools.cache(typing.get_type_hints)


def encode(event: Event) -> bytes:
    head = {"format": FORMAT} if isinstance(event, Start) else {}
    return json.dumps({**head, "event": type(event).__name__, **vars(event)}, default=_plain).encode() + b"\n"


def _plain(value: object) -> object:
    return vars(value) if dataclasses.is_dataclass(value) else str(value)


def parse(line: bytes) -> dict[str, Any]:
    """Raises ValueError unless the line is a JSON object."""
    try:
        fields = json.loads(line)
    except RecursionError:
        raise ValueError("nested too deeply") from None
    return _expect(dict, fields)


def decode(fields: dict[str, Any]) -> Event | None:
    """None for an event of a later release. Raises ValueError for a damaged one."""
    name = _expect(str, fields.get("event"))
    if name in _KINDS:
        return typing.cast(Event, _convert(_KINDS[name], fields))
    if not (name.isascii() and name.isalnum()) or name.lower() in map(str.lower, _KINDS):
        raise ValueError(f"no release would name an event {name!r}")
    return None


def _convert(hint: Any, value: Any) -> Any:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if hint is Any:
        return value
    if origin is types.UnionType:
        return None if value is None else _convert(arguments[0], value)
    if origin is tuple:
        return tuple(_convert(arguments[0], item) for item in _expect(list, value))
    if origin is dict:
        return {key: _convert(arguments[1], item) for key, item in _expect(dict, value).items()}
    if hint in (str, int, bool, float):
        return value if hint is float and type(value) is int else _expect(hint, value)
    given = _expect(dict, value)
    try:
        return hint(**{name: _convert(inner, given[name]) for name, inner in _hints(hint).items() if name in given})
    except TypeError as error:
        raise ValueError(error) from None


_T = typing.TypeVar("_T")


def _expect(kind: type[_T], value: object) -> _T:
    if not isinstance(value, kind):
        raise ValueError(f"expected {kind.__name__}, found {type(value).__name__}")
    return value
