"""Spells how a script gets an object: by an import or, where there is nothing to import, by a copy of its source.

A copy takes the present values of the names that it uses. So no other statement of the program runs again.
"""

from __future__ import annotations

import ast
import dataclasses
import enum
import functools
import inspect
import itertools
import sys
from collections.abc import Mapping, Sequence
from operator import attrgetter
from types import ModuleType
from typing import Any

import torch
from torch._library.custom_ops import CustomOpDef

from torchglass.dynamo.private import find
from torchglass.reduction import sources
from torchglass.reproduction import syntax
from torchglass.reproduction.script import Snippet

_PUBLIC = ("torch", "torch.nn.functional", "torch.linalg", "torch.special", "torch.fft", "torch.library")
_INDUCTORS_OPERATORS = "torch._inductor.inductor_prims"


class NotWritable(Exception):
    """A script cannot have this. The message says what it is."""


class Definitions:
    """Collects the top-level statements of a script. Each method adds the keys of those that it uses to `needs`."""

    def __init__(self) -> None:
        self.table: dict[str, Snippet] = {}
        """Each comes after those that it needs."""
        self.names: dict[str, object] = {"torch": torch}
        """The script's global names."""
        self._operators: set[str] = set()

    def add(self, key: str, text: str, needs: set[str], own_needs: set[str] | None = None) -> None:
        self.table[key] = Snippet(text, frozenset(own_needs or ()))
        needs.add(key)

    def new_name(self, stem: str, value: object) -> str:
        names = itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(1)))
        self.names[name := next(each for each in names if each not in self.names)] = value
        return name

    def expression(self, value: Any, needs: set[str]) -> str:
        return syntax.literal(value, lambda each: self._object(each, needs))

    def _object(self, value: Any, needs: set[str]) -> str:
        def made(maker: object, args: Sequence[Any] = (), kwargs: Mapping[str, Any] = {}) -> str:
            return syntax.call(self._object(maker, needs), args, kwargs, lambda each: self._object(each, needs))

        if isinstance(value, torch._ops.HigherOrderOperator):
            if not value.__module__.startswith("torch.ops"):
                self._import(value.__module__, needs)
            return f"torch.ops.higher_order.{value.__name__}"
        if isinstance(value, torch._ops.OpOverload | torch._ops.OpOverloadPacket | CustomOpDef):
            operator = value._opoverload if isinstance(value, CustomOpDef) else value
            self._register(".".join(str(operator).split(".")[:2]), needs)
            return f"torch.ops.{operator}"
        if isinstance(value, torch._ops._OpNamespace):
            return f"torch.ops.{value.name}"
        if isinstance(value, ModuleType):
            return self._import(value.__name__, needs)
        if path := self._path(value, needs):
            return path
        if source := sources.definition_of(value):
            return self._copy(value, source, needs)
        if isinstance(value, enum.Enum):
            return f"{self._object(type(value), needs)}.{value.name}"
        if isinstance(value, set | frozenset):
            return made(type(value), [list(value)])
        if isinstance(value, functools.partial):
            return made(functools.partial, [value.func, *value.args], value.keywords)
        if isinstance(value, torch.library.Library):
            return made(torch.library.Library, [value.ns, "FRAGMENT", value.dispatch_key])
        if type(value) is find("_dynamo.backends.common:AotAutograd"):
            return made(type(value), kwargs=value.kwargs)
        if dataclasses.is_dataclass(type(value)):
            return made(
                type(value), kwargs={f.name: getattr(value, f.name) for f in dataclasses.fields(value) if f.init}
            )
        if callable(value) and not inspect.isroutine(value) and getattr(value, "__dict__", None) == {}:
            return made(type(value))
        raise NotWritable(f"it needs a {type(value).__name__} that a script cannot make")

    def _path(self, value: Any, needs: set[str]) -> str | None:
        """Return the dotted name under which a module has this very object."""
        module = getattr(value, "__module__", None) or "torch"
        names = [each for each in (getattr(value, key, None) for key in ("__name__", "__qualname__")) if each]
        public = [name.removeprefix(f"{prefix}_") for name in names[:1] for prefix in ("linalg", "special", "fft")]
        for owner, name in [
            *itertools.product((*_PUBLIC, "torch._C", "torch._C._nn"), public),
            *itertools.product([module], names),
        ]:
            if owner != "__main__" and _look_up(owner, name) is value:
                return name if owner == "builtins" else f"{self._import(owner, needs)}.{name}"
        for owner, holder in ("torch.Tensor", torch.Tensor), ("torch._VF", torch._C._VariableFunctions):
            if names and getattr(holder, names[0], None) is value:
                return f"{owner}.{names[0]}"
        return None

    def _import(self, module: str, needs: set[str]) -> str:
        if module not in _PUBLIC and not module.startswith(("torch._C", "torch.ops")):
            self._claim(package := module.partition(".")[0], sys.modules[package])
            self.add(f"import {module}", f"import {module}", needs)
        return module

    def _claim(self, name: str, value: object) -> None:
        if self.names.setdefault(name, value) is not value:
            raise NotWritable(f"it needs two things that are both called `{name}`")

    def _copy(self, value: Any, source: sources.Source, needs: set[str]) -> str:
        if name := next((name for name, each in self.names.items() if each is value), None):
            needs.add(name)
            return name
        name = self.new_name(source.name, value)
        self._add_copy(name, [source.named(name)], source.scope, needs)
        return name

    def _add_copy(self, key: str, nodes: Sequence[ast.stmt], scope: Mapping[str, Any], needs: set[str]) -> None:
        text, own_needs = "\n\n\n".join(map(ast.unparse, nodes)), set[str]()
        for name in sources.free_names(text):
            if name in scope:
                self._bind(name, scope[name], own_needs)
            elif name not in vars(sys.modules["builtins"]):
                raise NotWritable(f"it needs `{name}`, which is not a global name")
        for operator in sources.operators_named(nodes):
            self._register(operator, own_needs)
        for module in sources.submodules_named(nodes, scope):
            self._import(module, own_needs)
        self.add(key, text, needs, own_needs)

    def _bind(self, name: str, value: Any, needs: set[str]) -> None:
        if name in self.names:
            self._claim(name, value)
            needs |= {name, f"import {name}"}
            return
        own_needs: set[str] = set()
        is_alias = type(value) is ModuleType and value.__name__ != name
        expression = "" if is_alias else self.expression(value, own_needs)
        self._claim(name, value)
        if expression == name:
            needs |= own_needs
        else:
            text = f"{name} = {expression}" if expression else f"import {value.__name__} as {name}"
            self.add(name, text, needs, own_needs)

    def _register(self, operator: str, needs: set[str]) -> None:
        """Make an operator such as `mine.double` exist, with its fake implementation and its backward."""
        needs.add(key := f"torch.ops.{operator}")
        if operator in self._operators:
            return
        self._operators.add(operator)
        own_needs: set[str] = set()
        for module in _modules_that_register(operator):
            self._import(module, own_needs)
        if not operator.startswith("aten.") and (nodes := sources.registrations(operator)):
            self._add_copy(f"{key} in the main file", nodes, vars(sys.modules["__main__"]), own_needs)
        self.add(key, "", needs, own_needs)


def _look_up(module: str, name: str) -> object:
    try:
        return attrgetter(name)(sys.modules[module])
    except (KeyError, AttributeError):
        return None


def _modules_that_register(operator: str) -> list[str]:
    library, name = operator.split(".")
    if library == "prims":
        own = vars(sys.modules[_INDUCTORS_OPERATORS]).values() if _INDUCTORS_OPERATORS in sys.modules else ()
        is_inductors = any(isinstance(each, torch._ops.OpOverload) and each._name == f"prims::{name}" for each in own)
        return [_INDUCTORS_OPERATORS] if is_inductors else []
    declared = find("_library.custom_ops:OPDEFS").get(f"{library}::{name}")
    fake = find("_library.simple_registry:singleton").find(f"{library}::{name}").fake_impl.kernel
    if declared:
        module = inspect.getmodule(declared._init_fn)
    else:
        module = inspect.getmodule(None, fake.source.rpartition(":")[0]) if fake else sys.modules.get(library)
    return [module.__name__] if module and library != "aten" and module.__name__ != "__main__" else []
