"""Holds the operations of a script in a form that another process can load without any of the program's code."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from torch.fx.node import map_aggregate

from torchglass.reproduction.syntax import Statement, call, literal


@dataclass(frozen=True)
class Name:
    """An argument that is an input or the value of an earlier operation."""

    name: str


@dataclass(frozen=True)
class Constant:
    """An argument that no pass changes, as an expression."""

    code: str


@dataclass(frozen=True)
class Behaviour:
    """What an operation did in an eager run."""

    returns: Literal["tensor", "tensors", "number", "shape", "transformed", "other"] = "other"
    """A tensor is "transformed" inside `torch.func.vmap` and the like, and means nothing outside."""
    form: object = None
    """The shape and the type of the tensor that it returns."""
    is_view: bool = False
    writes: bool = False
    draws: bool = False
    operators: tuple[str, ...] = ()
    """The ATen operators that computed something for it."""


@dataclass(frozen=True)
class Operation:
    name: str
    template: str
    """A function, a method such as `{}.sin`, or an operator such as `{} + {}`. The first arguments fill its gaps."""
    args: tuple[Any, ...] = ()
    kwargs: dict[str, Any] = field(default_factory=dict)
    syntax: Literal["call", "expression", "statement"] = "call"
    needs: frozenset[str] = frozenset()
    """The keys of the definitions that it uses."""
    origin: str = ""
    remark: str = ""
    function: str = ""
    """The one that has the user's line, as `name (file:line)`, unless it is the compiled function itself."""
    behaviour: Behaviour = Behaviour()

    def but(self, **changes: Any) -> Operation:
        return dataclasses.replace(self, **changes)

    @functools.cached_property
    def leaves(self) -> list[Any]:
        found: list[Any] = []
        map_aggregate((self.args, self.kwargs), found.append)
        return found

    @functools.cached_property
    def operands(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(each.name for each in self.leaves if isinstance(each, Name)))

    def mapped(self, function: Callable[[Any], Any]) -> Operation:
        """Apply a function to each argument, also inside lists and slices."""
        args, kwargs = map_aggregate((self.args, self.kwargs), function)
        return self.but(args=args, kwargs=dict(kwargs))

    def renamed(self, names: Mapping[str, str]) -> Operation:
        if names.keys().isdisjoint((self.name, *self.operands)):
            return self
        changed = self.mapped(lambda each: Name(names.get(each.name, each.name)) if isinstance(each, Name) else each)
        return changed.but(name=names.get(self.name, self.name))

    @functools.cached_property
    def statement(self) -> Statement:
        gaps = [spelled(each) for each in self.args[: self.template.count("{}")]]
        if self.template.startswith("{}[{}]"):
            gaps[1] = _index(self.args[1])
        if gaps and gaps[0].startswith("-"):  # `-2 ** x` is another number.
            gaps[0] = f"({gaps[0]})"
        code = self.template.format(*gaps) if gaps else self.template
        if self.syntax == "call":
            code = call(code, self.args[len(gaps) :], self.kwargs, _leaf)
        return Statement(code if self.syntax == "statement" else f"{self.name} = {code}", self.origin, self.remark)


def spelled(argument: Any) -> str:
    return literal(argument, _leaf)


def _leaf(argument: object) -> str:
    if isinstance(argument, Name):
        return argument.name
    return argument.code if isinstance(argument, Constant) else repr(argument)


def _index(index: Any) -> str:
    """Write `1:, 0`, where FX has `(slice(1, None, None), 0)`."""

    def part(each: Any) -> str:
        if not isinstance(each, slice):
            return spelled(each)
        ends = (each.start, each.stop) if each.step is None else (each.start, each.stop, each.step)
        return ":".join("" if end is None else spelled(end) for end in ends)

    if isinstance(index, tuple) and index:
        return ", ".join(map(part, index)) + ("," if len(index) == 1 else "")
    return part(index)
