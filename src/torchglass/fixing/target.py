"""Gives a rewrite the finding that it is for, the syntax of its line, and what else is known of the program."""

from __future__ import annotations

import ast
import functools
import itertools
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from torchglass.diagnosis.findings import Finding, compiles_of
from torchglass.diagnosis.sites import Site
from torchglass.diagnosis.syntax import last_name
from torchglass.dump.history import Compile, History
from torchglass.fixing import rewriting, scopes
from torchglass.fixing.edits import Change, Declare, Edit, Guard, NotApplicable, changes_by_file
from torchglass.fixing.files import Files
from torchglass.formats.files import is_library
from torchglass.formats.stacks import Place

_TRAINING_CALLS = ("backward", "grad", "zero_grad", "fit", "Trainer")
_GLOBAL_NAMES = re.compile(r"(?<![\w.])(torch(?=\.)|logging(?=\.)|(?:range|len|print)\b)")
"""The modules and built-in functions that new code relies on."""


@dataclass
class Target:
    finding: Finding
    history: History
    files: Files
    edits: Sequence[Edit] = ()
    """Those that the run had. Its record has the lines of the patched files, and a site has those of the originals."""
    has_gradients: bool = False
    """Whether the program was seen to run a backward."""

    def site_at(self, place: Place) -> Site:
        file = os.path.realpath(place.file)
        if is_library(place.file) or is_library(file):
            raise NotApplicable("its line is in an installed package")
        tree, changes = self._tree(file), changes_by_file(self.edits).get(file)
        line = rewriting.original_line(self.files.original(file), changes, place.line) if changes else place.line
        return Site(Place(file, line), tree)

    def _tree(self, file: str) -> ast.Module:
        try:
            return rewriting.parse(self.files.original(file))
        except (SyntaxError, ValueError):
            raise NotApplicable("its file is not Python that can be parsed") from None

    @functools.cached_property
    def site(self) -> Site:
        if self.finding.file is None or self.finding.line is None:
            raise NotApplicable("it has no line")
        return self.site_at(Place(self.finding.file, self.finding.line))

    @property
    def compiles(self) -> list[Compile]:
        """Those that the finding is about."""
        known = self.history.compiles
        return [known[number] for _, number in compiles_of(self.finding) if number in known]

    @functools.cached_property
    def calls_of_compile(self) -> list[Place]:
        """The calls that led to `torch.compile` for the finding's function, outermost first."""
        wrappers = (self.history.wrappers.get(each.started.wrapper) for each in self.compiles if each.started)
        return list(next((each.stack for each in wrappers if each and each.stack), ()))

    @functools.cached_property
    def own_trees(self) -> dict[str, ast.Module]:
        """The syntax of each of the user's files that the record has."""
        files = (os.path.realpath(file) for file in self.history.sources if not is_library(file))
        return {file: self._tree(file) for file in files if os.path.isfile(file) and not is_library(file)}

    @functools.cached_property
    def program_trees(self) -> dict[str, ast.Module]:
        """The same with the files that those import, since the record has only the ones that were on a stack."""
        trees = dict(self.own_trees)
        pending = list(trees)
        roots = {Path.cwd(), *(root for file in trees for root in _import_roots(Path(file)))}
        while pending:
            file = pending.pop()
            for found in map(os.path.realpath, _imported_files(Path(file), trees[file], roots)):
                if found not in trees and not is_library(found):
                    trees[found] = self._tree(found)
                    pending.append(found)
        return trees

    def own_nodes(self) -> Iterator[ast.AST]:
        return (node for tree in self.own_trees.values() for node in ast.walk(tree))

    @functools.cached_property
    def may_train(self) -> bool:
        """Whether the run computed gradients, or the program's source can."""
        called = {last_name(node.func) for node in self.own_nodes() if isinstance(node, ast.Call)}
        return self.has_gradients or not called.isdisjoint(_TRAINING_CALLS)


def _import_roots(file: Path) -> list[Path]:
    """List the folders that may be on `sys.path` for a file: its own, and the one above its packages."""
    return [file.parent, *itertools.islice((each for each in file.parents if not (each / "__init__.py").exists()), 1)]


def _imported_files(file: Path, tree: ast.Module, roots: set[Path]) -> Iterator[Path]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            starts, names = list(roots), [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            starts = list(file.parents[node.level - 1 : node.level] if node.level else roots)
            names = [f"{node.module or ''}.{alias.name}" for alias in node.names]
        else:
            continue
        for start, name in itertools.product(starts, names):
            for path in itertools.accumulate(filter(None, name.split(".")), Path.joinpath, initial=start):
                yield from (each for each in (Path(f"{path}.py"), path / "__init__.py") if each.is_file())


def edit_at(
    site: Site, what: str, *changes: Change, caveats: Iterable[str] = (), selections: tuple[str, ...] = ()
) -> Edit:
    """Make an edit, with `import torch` if it needs that and the file lacks it. Empty caveats are left out."""
    assert site.place
    imports = []
    for change in changes:
        text = change.test if isinstance(change, Guard) else getattr(change, "text", "")
        there = None if isinstance(change, Declare) else Site(Place(site.place.file, change.anchor.start[0]), site.tree)
        for name in _GLOBAL_NAMES.findall(text):
            if scopes.is_shadowed(there or site, name, at_top=there is None):
                raise NotApplicable(f"the name {name} means something else there")
        if re.search(r"(?<![\w.])torch\.", text) and not imports_module(there or site, "torch"):
            imports.append(declaration(there or site, "import torch"))
    caveat = "; ".join(dict.fromkeys(filter(None, caveats)))
    return Edit(site.place.file, (*imports, *changes), what, caveat, selections)


def declaration(site: Site, text: str) -> Declare:
    """Declare something at the top of the file, where the site's statement is sure to find it."""
    assert site.place
    return Declare(text, site.path[0].lineno if site.path else site.place.line)


def imports_module(site: Site, name: str) -> bool:
    body = site.tree.body if site.tree else []
    earlier = body[: body.index(site.path[0])] if site.path and site.path[0] in body else body
    aliases = (alias for each in earlier if isinstance(each, ast.Import) for alias in each.names)
    return any(not alias.asname and f"{alias.name}.".startswith(f"{name}.") for alias in aliases)
