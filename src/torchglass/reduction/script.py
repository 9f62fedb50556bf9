"""Holds a graph with its inputs and settings. It never changes: each pass makes a new one."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import torch

from torchglass.reduction.definitions import Definition
from torchglass.reduction.inputs import Input, Stored, View, Wrapper
from torchglass.reduction.operations import Operation


class Setting(NamedTuple):
    code: str
    needs: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Script:
    operations: tuple[Operation, ...]
    inputs: dict[str, Input]
    """Each comes after those that it is made from."""
    outputs: tuple[str, ...]
    backend: Setting
    definitions: dict[str, Definition] = field(default_factory=dict)
    global_names: frozenset[str] = frozenset()
    """Those that the definitions take."""
    arguments: tuple[str, ...] = ()
    """Further ones of `torch.compile`."""
    settings: tuple[Setting, ...] = ()
    contexts: tuple[str, ...] = ()
    default_dtype: torch.dtype = torch.float32
    has_backward: bool = False
    calls: int = 1
    compares: bool = True
    """Whether a wrong result counts, and not only a crash. Inductor must then draw random numbers as eager does."""

    def but(self, **changes: Any) -> Script:
        return dataclasses.replace(self, **changes)

    @property
    def backend_name(self) -> str | None:
        """The name, unless the backend is the program's own."""
        return self.backend.code.strip('"') if self.backend.code.startswith('"') else None

    def with_backend(self, name: str) -> Script:
        return self.but(backend=Setting(f'"{name}"'))

    @functools.cached_property
    def used(self) -> frozenset[str]:
        return frozenset(name for each in self.operations for name in each.operands)

    @property
    def parameters(self) -> list[str]:
        return [name for name in self.inputs if name in self.used or name in self.outputs]

    @property
    def stored(self) -> dict[str, Stored]:
        return {name: each for name, each in self.inputs.items() if isinstance(each, Stored)}

    @property
    def draws(self) -> bool:
        return any(each.behaviour.draws for each in self.operations)

    @property
    def written(self) -> set[str]:
        """The names whose memory an operation may write to."""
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


class GraphCall(NamedTuple):
    """One call of one of the program's graphs."""

    label: str
    """Dynamo's compile id."""
    forms: list[Script]
    """The last is the graph as it was captured. One before it has its subgraphs in line."""
    tensors: Path
    """The folder of the store that has its inputs."""
    path: list[str]
    """The program's `sys.path`."""
