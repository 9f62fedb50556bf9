"""Lists the places that can be compiled, each with its edit and with the way to try it on the live objects."""

from __future__ import annotations

import dataclasses
import os
import textwrap
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from types import FunctionType
from typing import Any

from torch import nn

from torchglass.dynamo import wrappers
from torchglass.formats.files import is_library
from torchglass.formats.stacks import Place
from torchglass.profiling.spans import COMPILED, FUNCTION, MODULE, OPTIMIZER, STATEMENTS
from torchglass.rules.edits import Anchor, Declare, Decorate, Edit, Precede
from torchglass.tuning import frameworks, installing, loop_bodies, naming, source
from torchglass.tuning.exploring import Callee
from torchglass.tuning.installing import Installation
from torchglass.tuning.naming import Name, Scope
from torchglass.tuning.own_compiles import Site, Switch
from torchglass.tuning.protocol import KEYWORDS, MORE_KEYWORDS, Region
from torchglass.tuning.tracing import only_function

Install = Callable[[Installation, dict[str, Any]], None]
_LEAST_SHARE = 0.02
"""Of a step."""
_NEARLY_ALL, _LARGE_PART = 0.7, 0.2
"""Of the module around it."""


class Regions:
    def __init__(
        self, callees: list[Callee], switches: list[Switch], step: float, is_repeated: Callable[[Scope], bool]
    ) -> None:
        self._callees, self._least, self._is_repeated = callees, _LEAST_SHARE * step, is_repeated
        self._modules = [each for each in callees if each.kind == MODULE]
        self._found: dict[str, tuple[Region, list[Callee]]] = {}
        self.installs: dict[str, Install] = {}
        self.unnamed: list[str] = []
        """What takes time, but has no name in the program's files."""
        called = dict.fromkeys(each.subject.site for each in callees if each.kind == COMPILED)
        self.sites = [Site([each for each in switches if each.site == site]) for site in called]
        self._compiled = {id(each.module) for site in self.sites for each in site.switches if each.module is not None}
        for site in self.sites:
            self._add_own(site)
        if not any(isinstance(each.subject, nn.DataParallel) for each in self._modules):  # Its copies share a compile.
            self._add_modules()
        for callee in callees:
            if callee.seconds >= self._least:
                self._add_other(callee)

    def described(self) -> dict[str, Region]:
        found = {}
        for name, (region, members) in self._found.items():
            around = {each for member in members for each in member.ancestors} | set(members)
            inside = (other for other, (_, theirs) in self._found.items() if other != name and around & set(theirs))
            found[name] = dataclasses.replace(region, inside=frozenset(inside))
        return found

    def _add(self, name: str, members: list[Callee], install: Install, **fields: Any) -> str:
        names = (name if number == 1 else f"{name} ({number})" for number in range(1, len(self._found) + 2))
        name = next(each for each in names if each not in self._found)
        seconds, calls = sum(each.seconds for each in members), sum(each.calls for each in members)
        units = frozenset(unit for each in members for unit in each.units)
        place = _place_of(members[0], fields.get("edit")) if members else None
        self._found[name] = Region(name, units, seconds, seconds / max(calls, 1), place=place, **fields), members
        self.installs[name] = install
        return name

    def _add_own(self, site: Site) -> None:
        members = [each for each in self._callees if each.kind == COMPILED and each.subject in site.switches]
        self._add(site.name, members, lambda to, keywords: to.switches(site.switches, keywords), own=site.describe())

    def _add_modules(self) -> None:
        blocks = list(self._blocks())
        in_blocks = {each for group in blocks for each in group}
        for group in blocks:
            if not any(self._is_compiled(each) for each in group):
                self._add_group(f"each {type(group[0].subject).__name__}", group)
        for outer in self._modules:
            if outer in in_blocks or any(each.kind == MODULE for each in outer.ancestors):
                continue
            name = self._own_name(outer) if self._is_compiled(outer) else self._add_group(outer.name, [outer])
            inner = [each for each in self._modules if outer in each.ancestors and not self._is_compiled(each)]
            inner = [each for each in inner if not in_blocks & {each, *each.ancestors} and _is_composite(each.subject)]
            cores = [each for each in inner if each.seconds >= _NEARLY_ALL * outer.seconds][-1:]
            parts = [each for each in inner if not each.ancestors & set(inner)]
            for each in cores or [each for each in parts if each.seconds >= _LARGE_PART * outer.seconds]:
                self._add_group(f"{each.name} inside {outer.name}", [each], name)

    def _is_compiled(self, callee: Callee) -> bool:
        return naming.is_wrapper(callee.subject) or id(callee.subject) in self._compiled

    def _own_name(self, callee: Callee) -> str | None:
        own = ((name, members) for name, (region, members) in self._found.items() if region.own)
        return next((name for name, members in own if any({callee} & each.parents for each in members)), None)

    def _blocks(self) -> Iterator[list[Callee]]:
        """Yield the modules of each class that is called again and again."""
        groups: defaultdict[type, list[Callee]] = defaultdict(list)
        for callee in self._modules:
            if _is_composite(callee.subject) and not naming.is_wrapper(callee.subject):
                groups[type(callee.subject)].append(callee)
        for group in groups.values():
            innermost = [each for each in group if not any(each in other.ancestors for other in group)]
            if len(innermost) > 1 or (innermost and innermost[0].is_repeated):
                yield innermost

    def _add_group(self, name: str, group: list[Callee], wrapper: str | None = None) -> str | None:
        if sum(each.seconds for each in group) < self._least:
            return None
        modules = [each.subject for each in group]
        if found := self._statement_for(group):
            where, text = found
            if installing.needs_a_frame(modules[0]):
                text = f"with {installing.WRAPPING_TOP_FRAME}:\n{textwrap.indent(text, '    ')}"
            edit = Edit(where.file, (Precede(where.before, text),), name)
            fields = {"edit": edit, "option": self._option_for(group), "wrapper": wrapper, "is_module": True}
            return self._add(name, group, lambda to, keywords: to.modules(modules, keywords), **fields)
        forward = type(modules[0]).forward
        if type(forward) is FunctionType and (decoration := _decoration(forward)):
            members = [each for each in self._modules if type(each.subject).forward is forward]
            fields = {"edit": decoration, "wrapper": wrapper, "is_module": True}
            return self._add(name, members, lambda to, keywords: to.function(forward, keywords), **fields)
        if not any(each.kind == MODULE for each in group[0].ancestors):  # Nothing around it is tried in its place.
            self.unnamed.append(name)
        return None

    def _statement_for(self, group: list[Callee]) -> tuple[Name, str] | None:
        first, wanted = group[0].subject, {id(each.subject) for each in group}
        if len(group) == 1:
            name = self._name_of(first, group)
            return name and (name, f"{name.expression}.compile({KEYWORDS})")
        variables = (value for scope in self._scopes(group) for value in scope.variables.values())
        around = [each.subject for each in self._modules if each in group[0].ancestors]
        roots = [*around, *(each for each in variables if issubclass(type(each), nn.Module))]
        for owner in (each for root in roots for each in root.modules()):
            is_their_list = isinstance(owner, nn.ModuleList | nn.Sequential) and set(map(id, owner)) == wanted
            if is_their_list and (name := self._name_of(owner, group)):
                item = source.unused_name(name.file, "block", name.before.start[0])
                return name, f"for {item} in {name.expression}:\n    {item}.compile({KEYWORDS})"
        called, kind = {id(each.subject) for each in self._modules}, type(first).__name__
        for root in roots:
            matching = {id(each) for each in root.modules() if type(each).__name__ == kind}
            if matching & called == wanted and (name := self._name_of(root, group)):
                item = source.unused_name(name.file, "module", name.before.start[0])
                loop = f'for {item} in {name.expression}.modules():\n    if type({item}).__name__ == "{kind}":'
                return name, f"{loop}\n        {item}.compile({KEYWORDS})"
        return None

    def _scopes(self, group: Iterable[Callee]) -> list[Scope]:
        unit = next(unit for each in group for unit in each.units.values())
        return [each for each in unit.calls.scopes if not self._is_repeated(each)]

    def _name_of(self, wanted: object, group: list[Callee]) -> Name | None:
        at_sites = (site.name_of(wanted) for site in self.sites)
        return next(filter(None, at_sites), None) or naming.name_of(wanted, self._scopes(group))

    def _option_for(self, group: list[Callee]) -> Edit | None:
        use = frameworks.use()
        is_on_gpu = any(each.device == "cuda" for each in group[0].units.values())
        # On a GPU the option also turns TF32 on, which nobody has asked for.
        if not (use and use.framework.on and len(group) == 1) or use.without_compile() or is_on_gpu:
            return None
        variables = (value for scope in self._scopes(group) for value in scope.variables.values())
        trainers = (each for each in variables if not issubclass(type(each), nn.Module))
        is_its_model = any(naming.path_to(group[0].subject, each) == ".model" for each in trainers)
        return use.passing(use.framework.on) if is_its_model else None

    def _add_other(self, callee: Callee) -> None:
        subject = callee.subject
        if callee.kind == OPTIMIZER:
            if name := self._name_of(subject, [callee]):
                text = f"{name.expression}.step = torch.compile({name.expression}.step{MORE_KEYWORDS})"
                edit = Edit(name.file, (Precede(name.before, text),), callee.name)
                self._add(callee.name, [callee], lambda to, keywords: to.optimizer(subject, keywords), edit=edit)
            else:
                self.unnamed.append(callee.name)
        elif callee.kind == FUNCTION and callee.takes_tensors:
            is_listed = any(each.kind in (MODULE, COMPILED) for each in callee.parents)  # As what calls it.
            if not is_listed and (function := only_function(subject)) and (decoration := _decoration(function)):
                self._add(callee.name, [callee], lambda to, keywords: to.function(function, keywords), edit=decoration)
        elif callee.kind == STATEMENTS:
            around = only_function(subject.code) if callee.parents else None
            if around or not callee.parents:
                edit = subject.edit()
                self._add(callee.name, [callee], lambda to, keywords: to.body(subject, around, keywords), edit=edit)


def _place_of(callee: Callee, edit: Edit | None) -> Place | None:
    subject = callee.subject
    defined = subject.function.place if callee.kind == COMPILED else wrappers.place_of(subject)
    if defined and not is_library(defined.file):
        return defined
    if callee.kind == COMPILED:
        return Place(*subject.site)
    lines = [each.anchor.start[0] for each in edit.changes if not isinstance(each, Declare)] if edit else []
    return Place(edit.file, max(lines)) if edit and lines else None


def _is_composite(module: nn.Module) -> bool:
    """Say whether a module does more than one of PyTorch's operations."""
    return bool(vars(module)["_modules"]) or not installing.needs_a_frame(module)


def _decoration(function: FunctionType) -> Edit | None:
    file = function.__code__.co_filename
    if is_library(file) or (node := loop_bodies.definition_of(function.__code__)) is None:
        return None
    decorate = Decorate(Anchor.of(node), f"torch.compile({KEYWORDS})")
    return Edit(os.path.realpath(file), (decorate,), function.__name__)
