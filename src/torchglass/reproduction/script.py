"""Holds a graph with its inputs and settings. It never changes: each step of shrinking makes a new one."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch

from torchglass.reproduction.inputs import Input, Stored, View, Wrapper
from torchglass.reproduction.operations import Operation


class Snippet(NamedTuple):
    """A definition, a setting or an expression."""

    code: str
    needs: frozenset[str] = frozenset()
    """The keys of the definitions that it uses."""


_NO_BACKEND = Snippet("")


@dataclass(frozen=True)
class Script:
    operations: tuple[Operation, ...]
    inputs: dict[str, Input]
    """Each comes after those that it is made from."""
    outputs: tuple[str, ...]
    backend: Snippet = _NO_BACKEND
    """A script that repeats recorded operations has none."""
    name: str = "f"
    """That of the function."""
    devices: frozenset[torch.device] = frozenset()
    definitions: dict[str, Snippet] = field(default_factory=dict)
    global_names: frozenset[str] = frozenset()
    """Those that the definitions take."""
    arguments: tuple[str, ...] = ()
    """Further ones of `torch.compile`."""
    settings: tuple[Snippet, ...] = ()
    contexts: tuple[str, ...] = ()
    default_dtype: torch.dtype = field(default_factory=torch.get_default_dtype)
    has_backward: bool = False
    calls: int = 1
    compares: bool = True
    """Whether a wrong result counts, and not only a crash. Inductor must then draw random numbers as eager does."""

    def but(self, **changes: Any) -> Script:
        return dataclasses.replace(self, **changes)

    @property
    def backend_name(self) -> str | None:
        """Return the name, unless the backend is the program's own."""
        return self.backend.code.strip('"') if self.backend.code.startswith('"') else None

    def with_backend(self, name: str) -> Script:
        return self.but(backend=Snippet(f'"{name}"'))

    @functools.cached_property
    def used(self) -> frozenset[str]:
        return frozenset(name for each in self.operations for name in each.operands)

    @property
    def parameters(self) -> list[str]:
        """Return the inputs, except those that only serve to make others."""
        parts = {part for each in self.inputs.values() for part in each.parts} - self.used - set(self.outputs)
        return [name for name in self.inputs if name not in parts]

    @property
    def stored(self) -> dict[str, Stored]:
        return {name: each for name, each in self.inputs.items() if isinstance(each, Stored)}

    @property
    def draws(self) -> bool:
        return any(each.behaviour.draws for each in self.operations)

    @property
    def written(self) -> set[str]:
        """Return the names whose memory an operation may write to."""
        names: set[str] = set()
        for each in reversed(self.operations):
            if each.behaviour.writes or (each.behaviour.is_view and each.name in names):
                names.update(each.operands)
        return names

    def last_uses(self) -> dict[str, list[str]]:
        """Return for each operation the values that nothing needs after it."""
        last_users = {name: each.name for each in self.operations for name in (each.name, *each.operands)}
        unassigned = {each.name for each in self.operations if each.syntax == "statement"}
        found: dict[str, list[str]] = {each.name: [] for each in self.operations}
        for name in sorted(last_users.keys() - unassigned - set(self.outputs)):
            found[last_users[name]].append(name)
        return found

    def with_inputs(self, inputs: Mapping[str, Input]) -> Script:
        """Replace or add these inputs, and leave out those that nothing uses."""
        every, ordered = self.inputs | dict(inputs), {}

        def add(names: Iterable[str]) -> None:
            for name in names:
                add(every[name].parts)
                ordered[name] = every[name]

        add(name for name in every if name in self.used or name in self.outputs)
        return self.but(inputs=ordered)

    def renamed(self, names: Mapping[str, str]) -> Script:
        def renamed(each: Input) -> Input:
            if isinstance(each, Wrapper):
                return each.but(inner={key: names.get(name, name) for key, name in each.inner.items()})
            return each.but(base=names.get(each.base, each.base)) if isinstance(each, View) else each

        return self.but(
            operations=tuple(each.renamed(names) for each in self.operations),
            inputs={names.get(name, name): renamed(each) for name, each in self.inputs.items()},
            outputs=tuple(names.get(name, name) for name in self.outputs),
        )

    def unused_name(self, name: str) -> str:
        taken = {*self.global_names, *self.inputs, *(each.name for each in self.operations)}
        while name in taken:
            name += "_"
        return name
