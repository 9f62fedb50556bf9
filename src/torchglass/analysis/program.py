"""The files of a program, and the calls that lead from one of its functions to another."""

from __future__ import annotations

import ast
import functools
import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from torchglass.analysis import names, syntax
from torchglass.analysis.modules import Module
from torchglass.analysis.sites import Site
from torchglass.analysis.syntax import FUNCTIONS, Function
from torchglass.dump.facts import TracedFrame
from torchglass.dump.source_files import line_in, source_on_disk
from torchglass.formats.files import is_library
from torchglass.formats.stacks import Place


class Program:
    def __init__(
        self, sources: Mapping[str, str], frames: Iterable[TracedFrame] = (), compiled: Iterable[Place] = ()
    ) -> None:
        """`compiled` has the functions that were given to `torch.compile`."""
        self._sources = sources
        self._compiled = {(place.file, place.line) for place in compiled}
        self._frames: defaultdict[str, list[TracedFrame]] = defaultdict(list)
        for frame in frames:
            self._frames[frame.place.file].append(frame)
        self._modules: dict[str, Module | None] = {}

    def module(self, file: str) -> Module | None:
        if file not in self._modules:
            text = self._sources.get(file) or source_on_disk(file)
            tree = syntax.parse(text) if text else None
            self._modules[file] = Module(file, text, tree, self._frames[file]) if tree else None
        return self._modules[file]

    def is_recorded(self, file: str) -> bool:
        return file in self._sources

    def site(self, place: Place | None, span: tuple[int, ...] = ()) -> Site:
        module = self.module(place.file) if place else None
        if place and not self.is_recorded(place.file):
            # A log has no source. The file on this machine serves only if it has the line that the log quotes.
            module = module if module and place.code in line_in(module.text, place.line) else None
            if module is None and (tree := syntax.parse(text := syntax.lone_line(place.code, place.line))):
                return Site(self, place, Module(place.file, text, tree), is_whole=False)
        return Site(self, place, module, span)

    def site_of(self, module: Module, node: ast.stmt | ast.expr) -> Site:
        return Site(self, Place(module.file, node.lineno), module, syntax.span_of(node))

    @functools.cached_property
    def own_modules(self) -> list[Module]:
        """The user's files that the record has."""
        return list(filter(None, (self.module(file) for file in self._sources if not is_library(file))))

    @functools.cached_property
    def all_own_modules(self) -> list[Module]:
        """The same with the files that those import, since the record has only the ones that were on a stack."""
        found = {module.file: module for module in self.own_modules}
        pending = list(found.values())
        roots = {root for file in found for root in _import_roots(Path(file))}
        for module in pending:
            for file in map(str, _imported_files(module, roots)):
                if file not in found and not is_library(file) and (imported := self.module(file)):
                    found[file] = imported
                    pending.append(imported)
        return pending

    def modules_with(self, text: str) -> list[Module]:
        """List the recorded files, libraries' too, that have this text. The others need not be parsed."""
        return list(filter(None, (self.module(file) for file, source in self._sources.items() if text in source)))

    def function_at(self, place: Place) -> Site | None:
        """Return the `def` that begins at this line, or whose first decorator does."""
        site = self.site(place)
        begun = (each for each in site.path if isinstance(each, FUNCTIONS) and place.line <= each.lineno)
        function = next(begun, None) if site.is_whole else None
        return site.at(function) if function else None

    def is_compiled(self, module: Module, function: Function) -> bool:
        """Say whether `torch.compile` was given a function, so that what it returns leaves compiled code."""
        return any((module.file, each.lineno) in self._compiled for each in (function, *function.decorator_list))

    def definition(self, module: Module, call: ast.Call) -> Site | None:
        """Return the `def` that a call runs, where the facts or the source leave no doubt."""
        if (seen := names.fact_of(call.func)) and seen.defined_at:
            return self.function_at(seen.defined_at) if self.is_recorded(seen.defined_at.file) else None
        found = list(itertools.islice(self._candidates(module, call), 2))
        return self.site_of(*found[0]) if len(found) == 1 else None

    def _candidates(self, module: Module, call: ast.Call) -> Iterator[tuple[Module, Function]]:
        name, origin = names.function_name(call), names.qualified(call.func)
        if origin:
            stem = origin.rpartition(".")[0].rpartition(".")[2]
            for other in (each for each in self.modules_with(f"def {name}") if Path(each.file).stem == stem):
                yield from ((other, each) for each in other.top_level.get(name, ()) if isinstance(each, FUNCTIONS))
        elif isinstance(call.func, ast.Name):
            scopes = (each for each in module.around(call) if isinstance(each, (*FUNCTIONS, ast.Lambda)))
            local = ([node for node in syntax.nodes_of(each) if names.bound_by(node) == name] for each in scopes)
            bindings = next(filter(None, local), module.top_level.get(name, []))
            yield from ((module, each) for each in bindings if isinstance(each, FUNCTIONS) and len(bindings) == 1)
        elif isinstance(call.func, ast.Attribute) and not ((seen := names.fact_of(call.func.value)) and seen.is_tensor):
            for other in self.own_modules if module.is_own else [module]:
                methods = other.functions.get(name, ())
                yield from ((other, each) for each in methods if isinstance(other.parents[each], ast.ClassDef))

    def callers(self, function: Function) -> Iterator[tuple[Module, ast.Call]]:
        """Yield the calls of a function that the recorded files have."""
        modules = self.modules_with(function.name) if function.name != "forward" else self.modules_with("")
        for module in modules:
            for call in module.calls.get(function.name, ()):
                if (found := self.definition(module, call)) and found.statement is function:
                    yield module, call


def arguments_of(call: ast.Call, definition: Site) -> dict[str, ast.expr]:
    """Map a function's parameters to what a call passes for them. Unpacked arguments end the positional ones."""
    function = definition.statement
    assert isinstance(function, FUNCTIONS) and definition.module
    parameters = syntax.parameters_of(function)
    is_method = isinstance(definition.module.parents[function], ast.ClassDef)
    is_static = any(syntax.last_name(each) == "staticmethod" for each in function.decorator_list)
    positional = itertools.takewhile(lambda each: not isinstance(each, ast.Starred), call.args)
    count = len(function.args.posonlyargs) + len(function.args.args)
    given = dict(zip(parameters[is_method and not is_static : count], positional, strict=False))
    return given | {each.arg: each.value for each in call.keywords if each.arg and each.arg in parameters}


def _import_roots(file: Path) -> list[Path]:
    """List the folders that may be on `sys.path` for a file: its own, and the one above its packages."""
    return [file.parent, *itertools.islice((each for each in file.parents if not (each / "__init__.py").exists()), 1)]


def _imported_files(module: Module, roots: set[Path]) -> Iterator[Path]:
    for node in module.nodes:
        if isinstance(node, ast.Import):
            starts, imported = list(roots), [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            starts = list(Path(module.file).parents[node.level - 1 : node.level] if node.level else roots)
            imported = [f"{node.module or ''}.{alias.name}" for alias in node.names]
        else:
            continue
        for start, name in itertools.product(starts, imported):
            for path in itertools.accumulate(filter(None, name.split(".")), Path.joinpath, initial=start):
                yield from (each for each in (Path(f"{path}.py"), path / "__init__.py") if each.is_file())
