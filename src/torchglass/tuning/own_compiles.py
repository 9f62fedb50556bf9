"""The compiles that the program asks for itself: turning them on and off, and the edit that takes one out."""

from __future__ import annotations

import ast
import dataclasses
import inspect
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from types import MethodType
from typing import Any

import torch

from torchglass.analysis.syntax import last_name, spans, statements_around
from torchglass.formats.files import is_library, package_of
from torchglass.profiling.spans import module_name
from torchglass.rules.edits import Anchor, Change, Edit, Remove, Replace, Undecorate
from torchglass.trials.compiled import CompiledFunction
from torchglass.tuning import frameworks, naming, source
from torchglass.tuning.protocol import OwnCompile

_USES_CHECKPOINTS = frozenset(("load_state_dict", "save", "save_file", "save_model", "load_model", "dump"))


@dataclasses.dataclass(eq=False)
class Switch:
    """One wrapper that `torch.compile` made."""

    function: CompiledFunction
    site: tuple[str, int]
    """The file and the line that asked for it."""
    module: torch.nn.Module | None
    is_in_place: bool
    """Whether it came from `Module.compile`."""
    active: Callable[..., Any]
    """What runs when the program calls it."""

    @classmethod
    def of(cls, function: CompiledFunction, known: list[Switch], is_on: bool) -> Switch:
        """Add a switch to the known ones. Call this while the wrapper is being made."""
        callers = [each for each in function.stack if (each.file, each.function) not in _wrappers_of_compile()]
        target, at = function.target, callers[-1] if callers else function.place
        # Lightning wraps its steps with the context of the module that the program has compiled.
        site = next((each.site for each in known if each.function.context is function.context), (at.file, at.line))
        for each in known:  # The program may ask again in each step.
            if each.site == site and each.function.target == target:
                return each
        is_in_place = type(target) is MethodType and target.__func__ is torch.nn.Module._call_impl
        module = target.__self__ if is_in_place else _module_being_wrapped()  # type: ignore[attr-defined]
        known.append(switch := cls(function, site, module, is_in_place, function.wrapper if is_on else target))
        return switch

    @property
    def name(self) -> str:
        name = self.function.place.function.rpartition("<locals>.")[2]
        return f"{name}()" if self.module is None else module_name(self.module)


def _wrappers_of_compile() -> Iterator[tuple[str, str]]:
    """Yield the file and name of each function that a library such as Lightning has put around `torch.compile`."""
    function: Any = torch.compile
    while hasattr(function, "__wrapped__") and hasattr(function, "__code__"):
        yield function.__code__.co_filename, function.__code__.co_name
        function = function.__wrapped__


def _module_being_wrapped() -> torch.nn.Module | None:
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if frame.f_code.co_name == "_initialize" and naming.is_wrapper(wrapper := frame.f_locals.get("self")):
            return vars(wrapper)["_modules"]["_orig_mod"]  # type: ignore[no-any-return]
    return None


class Site:
    """The wrappers that one line has asked for."""

    def __init__(self, switches: list[Switch]) -> None:
        self.switches, (file, self._line) = switches, switches[0].site
        self._file = os.path.realpath(file)
        around = [] if is_library(file) else statements_around(source.tree_of(self._file), self._line)
        self._statement = around[-1] if around else None
        decorators = getattr(self._statement, "decorator_list", None)
        nodes = decorators or [
            node for node in (ast.walk(self._statement) if self._statement else ()) if isinstance(node, ast.Call)
        ]
        found = [each for each in nodes if spans(each, self._line) and self._is_compile(each)]
        self._node: ast.expr | None = found[0] if len(found) == 1 else None
        self._is_decorator = bool(decorators)

    def _is_compile(self, node: ast.expr) -> bool:
        function = node.func if isinstance(node, ast.Call) else node
        if isinstance(function, ast.Name):
            value = source.users_scopes().get(self._file, {}).get(function.id)
            return inspect.isfunction(value) and inspect.unwrap(value) is inspect.unwrap(torch.compile)
        return last_name(function) == "compile"

    @property
    def name(self) -> str:
        names = list(dict.fromkeys(each.name for each in self.switches if each.module is not None)) or [
            self.switches[0].name
        ]
        by = package_of(self._file) if is_library(self._file) else source.place_words(self._file, self._line)
        is_several = sum(each.module is not None for each in self.switches) > len(names)
        return f"{'each ' if is_several else ''}{' and '.join(names)} as compiled by {by}"

    @property
    def backend(self) -> str | None:
        values = (each.value for each in getattr(self._node, "keywords", ()) if each.arg == "backend")
        name = next((each.value for each in values if isinstance(each, ast.Constant)), None)
        return name if isinstance(name, str) and name != "inductor" else None

    def describe(self) -> OwnCompile:
        if self._node is None:
            is_frameworks = package_of(self._file) in ("accelerate", "transformers")
            return OwnCompile(use.without_compile() if is_frameworks and (use := frameworks.use()) else None)
        keywords = [each.arg for each in getattr(self._node, "keywords", ())]
        has_wrapper = any(each.module is not None and not each.is_in_place for each in self.switches)
        keeps_wrapper = has_wrapper and _depends_on_keys()
        change = self._removal(self._node, keeps_wrapper)
        return OwnCompile(
            Edit(self._file, (change,), f"do not compile {self.name}") if change else None,
            (self._file, Anchor.of(self._node)) if all(keywords) else None,
            dict(getattr(self.switches[0].function.backend, "config", {})),
            frozenset(filter(None, keywords)),
            keeps_wrapper,
            changes_keys=has_wrapper and not keeps_wrapper,
        )

    def _removal(self, node: ast.expr, keeps_wrapper: bool) -> Change | None:
        statement = self._statement
        if self._is_decorator:
            return Undecorate(Anchor.of(node))
        assert isinstance(node, ast.Call) and statement
        if self.switches[0].is_in_place:
            return Remove(Anchor.of(statement)) if isinstance(statement, ast.Expr) and statement.value is node else None
        if len(node.args) != 1 or isinstance(argument := node.args[0], ast.Starred):
            return None
        text = source.text_of(self._file, argument)
        if keeps_wrapper:
            return Replace(Anchor.of(node), f"torch.compiler.disable({text})")
        if isinstance(statement, ast.Assign) and statement.value is node:  # noqa: SIM102
            if list(map(ast.unparse, statement.targets)) == [ast.unparse(argument)]:
                return Remove(Anchor.of(statement))
        is_atom = isinstance(argument, ast.Name | ast.Attribute | ast.Call | ast.Subscript)
        is_alone = getattr(statement, "value", None) is node  # Anywhere else it might need parentheses.
        return Replace(Anchor.of(node), text) if is_atom or is_alone else None

    def name_of(self, wanted: object) -> naming.Name | None:
        """Name a part of the module that this line compiles, so that a patch stays under the same conditions."""
        modules = [each for each in self.switches if each.module is not None]
        statement, node = self._statement, self._node
        if not (len(modules) == 1 and isinstance(node, ast.Call) and statement):
            return None
        given = getattr(node.func, "value", None) if modules[0].is_in_place else next(iter(node.args), None)
        if getattr(statement, "value", None) is not node or given is None or not source.is_dotted(given):
            return None
        path = naming.path_to(wanted, modules[0].module)
        return None if path is None else naming.Name(self._file, Anchor.of(statement), ast.unparse(given) + path)


def _depends_on_keys() -> bool:
    """Say whether the program may save or load a wrapper's `state_dict()`, whose keys begin with `_orig_mod.`."""
    files = list(source.users_scopes())
    mentions = any("_orig_mod" in ast.dump(source.tree_of(file)) for file in files)
    return mentions or bool(source.called_names(files) & _USES_CHECKPOINTS)
