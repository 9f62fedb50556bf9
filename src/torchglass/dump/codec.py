"""Events to lines of JSON and back. The annotations in `events`, `checks` and `measurements` are the schema."""

from __future__ import annotations

import dataclasses
import functools
import json
import sys
import typing
from collections.abc import Callable
from typing import Any

from torchglass.dump import checks, events, facts, measurements
from torchglass.dump.events import FORMAT, Event, Start

OPENING = b'{"format": %d, "event": "Start"' % FORMAT
"""How every record of this format begins."""
LONGEST_TIME = 1e12
"""In seconds."""

_MOST_DIGITS = 40
_KINDS: dict[str, Any] = {
    name: kind
    for module in (events, checks, measurements)
    for name, kind in vars(module).items()
    if isinstance(kind, type) and issubclass(kind, Event)
}


def encode(event: Event) -> bytes:
    head = {"format": FORMAT} if isinstance(event, Start) else {}
    return json.dumps({**head, "event": type(event).__name__, **vars(event)}, default=_plain).encode() + b"\n"


def _plain(value: object) -> object:
    if type(value) is measurements.LineTime:  # One from an older dump has no range, and is written as it was read.
        return {name: each for name, each in vars(value).items() if each is not None}
    if type(value) is facts.Value:  # A break has hundreds, and most of their fields are empty.
        return {name: each for name, each in vars(value).items() if each != getattr(facts.Value, name, ...)}
    return vars(value) if dataclasses.is_dataclass(value) else str(value)


def _integer(text: str) -> int:
    if len(text) > _MOST_DIGITS:
        raise ValueError("no count, size or time has that many digits")
    return int(text)


from_json = json.JSONDecoder(parse_int=_integer).decode
"""Like `json.loads`, but an integer that would overflow a float later on is damage, and raises ValueError."""


def parse(line: bytes) -> dict[str, Any]:
    """Parse a line of the record. Raises ValueError unless it is a JSON object."""
    try:
        fields = from_json(line.decode("utf-8-sig"))
    except RecursionError:
        raise ValueError("nested too deeply") from None
    return _expect(dict, fields)


def decode(fields: dict[str, Any]) -> Event | None:
    """Return the event, or None for one of a later release. Raises ValueError for a damaged one."""
    name = _expect(str, fields.get("event"))
    if name in _KINDS:
        return plausible(_converter(_KINDS[name])(fields))
    if not (name.isascii() and name.isalnum()) or name.lower() in map(str.lower, _KINDS):
        raise ValueError(f"no release would name an event {name!r}")
    return None


def plausible(event: Event) -> Event:
    """Returns the event, or raises ValueError if it has a time that no clock gives, such as NaN or 1e308."""
    if not all(abs(getattr(event, name, None) or 0) < LONGEST_TIME for name in ("time", "seconds")):
        raise ValueError("a time is out of range")
    return event


@functools.cache
def _converter(hint: Any) -> Callable[[Any], Any]:
    """What checks a JSON value against an annotation, and makes of it what that names."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if hint is Any:
        return lambda value: value
    if hint is float:
        return lambda value: value if type(value) is int else _expect(float, value)
    if hint is int:
        return _count
    if hint in (str, bool):
        return functools.partial(_expect, hint)
    if origin is None:
        return functools.partial(
            _instance, hint, {name: _converter(each) for name, each in typing.get_type_hints(hint).items()}
        )
    inner = _converter(arguments[1 if origin is dict else 0])
    if origin is dict:
        return lambda value: {key: inner(item) for key, item in _expect(dict, value).items()}
    if origin is tuple:
        return lambda value: tuple(map(inner, _expect(list, value)))
    return lambda value: None if value is None else inner(value)  # The only unions are with None.


def _instance(kind: type, fields: dict[str, Callable[[Any], Any]], value: object) -> object:
    try:
        return kind(**{name: fields[name](item) for name, item in _expect(dict, value).items() if name in fields})
    except TypeError as error:
        raise ValueError(error) from None


def _count(value: object) -> int:
    """Check a count, a size or a position. Python cannot index, slice or repeat by one beyond `sys.maxsize`."""
    if abs(number := _expect(int, value)) > sys.maxsize:
        raise ValueError("a number is out of range")
    return number


_T = typing.TypeVar("_T")


def _expect(kind: type[_T], value: object) -> _T:
    if not isinstance(value, kind):
        raise ValueError(f"expected {kind.__name__}, found {type(value).__name__}")
    return value
