"""From the text of a command line and a configuration to `Options`."""

from __future__ import annotations

import contextlib
import inspect
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from torchglass.pipeline import config, selection, values
from torchglass.pipeline.errors import OptionError
from torchglass.pipeline.options import ARGUMENTS, DEFAULTS, Options, configured
from torchglass.pipeline.types import shape_of, type_of

_FLAGS = ("scalar", "beautify", "function_nodes", "diff", "text")
_RIVALS = (ARGUMENTS, ("pipeline", "opt"))
"""Options that can contradict each other."""


def read(command_line: Mapping[str, Any], resolve: values.Resolver) -> Options:
    """`command_line` has only the options that were typed. One that can be repeated is a tuple of texts."""
    typed = {name: value for name, value in command_line.items() if name != "config"}
    settings: dict[str, Any] = {}
    for source in command_line.get("config", ()):
        settings |= config.read(source, resolve, DEFAULTS)
    for name, value in typed.items():
        if isinstance(value, tuple):  # click leaves the `=` of `-p=-opt` on the value.
            value = [part for text in value for part in values.split(text.removeprefix("="))]
        settings[name] = value
    reader = _Reader(settings, resolve)
    function = reader.function()
    args, kwargs = reader.arguments(function)
    return configured(
        {name for group in _RIVALS if typed.keys() & group for name in group if name in settings.keys() - typed.keys()},
        fn=function,
        args=args,
        kwargs=kwargs,
        types=[type_of(item) for _, item in reader.items("types", is_one=lambda found: False)],
        shapes=[shape_of(item) for _, item in reader.items("shapes", is_one=_is_flat)],
        opt=reader.named("opt", "pass") if "opt" in settings else None,
        pipeline=reader.named("pipeline", "step"),
        grad=int(reader.single("grad", int, "a count")),
        wrt=reader.single("wrt", (str, int), "the name or the position of an argument"),
        output=reader.single("output", (str, os.PathLike), "a path"),
        **{flag: reader.single(flag, bool, "true or false") for flag in _FLAGS},
    )


def refuse_script(name: str) -> None:
    if not values.is_reference(name) and (name.endswith(".py") or os.path.isfile(name)):
        raise OptionError(
            f"{name} is a script, and this command takes one function, as in {name}:FUNCTION. "
            f"To watch the whole script, use `torchglass record {name}`."
        )


class _Reader:
    def __init__(self, settings: Mapping[str, Any], resolve: values.Resolver) -> None:
        self._settings, self._resolve = settings, resolve

    def function(self) -> object:
        found = self._settings.get("fn")
        if isinstance(found, str):
            refuse_script(name := found.strip())
            if not callable(found := self._resolve(name)):
                kind = type(found).__name__
                raise OptionError(f"{name} is not a function, a method or an nn.Module: its type is {kind}.")
        return found

    def arguments(self, function: object) -> tuple[list[object], dict[str, object]]:
        args: list[object] = []
        kwargs: dict[str, object] = {}
        for item in (items := self._listed("args")):
            name, text = values.keyword(item) if isinstance(item, str) else (None, item)
            if name in kwargs or (kwargs and name is None):
                raise OptionError(f"{item!r} is out of place. Positional arguments come first, then each keyword once.")
            value = values.value(text, self._resolve) if isinstance(text, str) else item
            if name is None:
                args.append(value)
            else:
                kwargs[name] = value
        extra = self._settings.get("kwargs", {})
        if not isinstance(extra, Mapping):
            raise OptionError(f"'kwargs' must be a table of names and values, and is {extra!r}.")
        for name, item in extra.items():
            is_reference = isinstance(item, str) and values.is_reference(item)
            kwargs.setdefault(name, self._resolve(item) if is_reference else item)
        is_variable = len(items) == 1 and isinstance(items[0], str) and values.is_reference(items[0])
        if is_variable and not kwargs and isinstance(args[0], tuple | list) and _needs_several(function):
            return list(args[0]), kwargs
        return args, kwargs

    def named(self, option: str, kind: str) -> list[object]:
        """Built-in steps and passes stay text, to be looked up when the pipeline is put together."""
        items = self.items(option, is_one=lambda found: False)
        return [
            item if isinstance(item, str | selection.Builtin) else selection.custom(item, kind, reference)
            for reference, item in items
            if item != ""
        ]

    def items(self, option: str, is_one: Callable[[Any], bool]) -> Iterator[tuple[str, object]]:
        """Each with the reference that gave it, if one did. A variable may hold one item or several."""
        for item in self._listed(option):
            if not (isinstance(item, str) and values.is_reference(item)):
                yield "", item
                continue
            found = self._resolve(item)
            if isinstance(found, str):
                yield from (("", part) for part in values.split(found))
            elif isinstance(found, list | tuple) and not is_one(found):
                yield from (("", each) for each in found)
            else:
                yield item, found

    def single(self, option: str, kind: Any, expected: str) -> Any:
        if option not in self._settings:
            return DEFAULTS[option]
        value = self._settings[option]
        if isinstance(value, str) and kind in (int, bool):
            with contextlib.suppress(OptionError):
                value = values.value(value, self._resolve)
        elif isinstance(value, str):
            value = self._resolve(value) if values.is_reference(value) and option != "output" else value.strip()
        if not isinstance(value, kind) or (isinstance(value, int) and value < 0):
            raise OptionError(f"{option!r} must be {expected}, and is {value!r}.")
        return value

    def _listed(self, option: str) -> list[Any]:
        given = self._settings.get(option, [])
        if isinstance(given, str):
            return values.split(given)
        return list(given) if isinstance(given, list | tuple) else [given]


def _is_flat(found: Any) -> bool:
    """Whether a sequence is one shape, and not several."""
    return not found or any(isinstance(size, int) for size in found)


def _needs_several(function: Any) -> bool:
    """Whether one argument is too few, so that a variable with a tuple must hold them all."""
    try:
        inspect.signature(getattr(function, "forward", function)).bind(None)
    except (TypeError, ValueError) as error:
        return "missing" in str(error)
    return False
