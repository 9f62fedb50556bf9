"""Gives a rewrite the finding that it is for, the syntax of its line, and what else is known of the program."""

from __future__ import annotations

import ast
import functools
import os
from collections.abc import Iterator
from dataclasses import dataclass

from torchglass.diagnosis.findings import Finding, compiles_of
from torchglass.diagnosis.sites import Site
from torchglass.diagnosis.syntax import last_name
from torchglass.dump.history import Compile, History
from torchglass.dump.measurements import Returned
from torchglass.fixing import rewriting
from torchglass.fixing.edits import Anchor, Change, Declare, Edit, NotApplicable
from torchglass.fixing.files import Files, Texts
from torchglass.formats.files import is_library
from torchglass.formats.stacks import Place


@dataclass
class Target:
    finding: Finding
    history: History
    files: Files
    texts: Texts
    """The edits that the run had."""

    def site_at(self, place: Place) -> Site:
        if is_library(place.file) or is_library(file := os.path.realpath(place.file)):
            raise NotApplicable("its line is in an installed package")
        try:
            return Site(Place(file, place.line), rewriting.parse(self.texts.get(file) or self.files.original(file)))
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

    def own_sites(self) -> Iterator[Site]:
        """Yield a site in each of the user's files that the record has."""
        for file in self.history.sources:
            if not is_library(file) and os.path.isfile(file):
                yield self.site_at(Place(file, 1))

    def own_nodes(self) -> Iterator[ast.AST]:
        return (node for site in self.own_sites() if site.tree for node in ast.walk(site.tree))

    @functools.cached_property
    def may_train(self) -> bool:
        """Whether the run computed gradients, or the program's source can."""
        called = {last_name(node.func) for node in self.own_nodes() if isinstance(node, ast.Call)}
        return any(each.is_gradient for each in self.history.of(Returned)) or bool(called & {"backward", "grad"})


def anchor(site: Site, node: ast.expr | None = None) -> Anchor:
    wanted = node or site.statement
    assert site.tree and wanted
    return Anchor.of(wanted, site.tree)


def edit_at(site: Site, what: str, *changes: Change, caveat: str = "", selections: tuple[str, ...] = ()) -> Edit:
    """Make an edit, with `import torch` if it needs that and the file lacks it."""
    assert site.place
    needs_torch = any("torch." in getattr(each, "text", getattr(each, "test", "")) for each in changes)
    imports = [] if not needs_torch or imports_module(site, "torch") else [declaration(site, "import torch")]
    return Edit(site.place.file, (*imports, *changes), what, caveat, selections)


def declaration(site: Site, text: str) -> Declare:
    """Declare something at the top of the file, where the site's statement is sure to find it."""
    earlier = [each for each in _top_before(site) if rewriting.kind_of(each) == "other"]
    return Declare(text, len({each.lineno for each in earlier}))


def imports_module(site: Site, name: str) -> bool:
    aliases = (alias for each in _top_before(site) if isinstance(each, ast.Import) for alias in each.names)
    return any(not alias.asname and f"{alias.name}.".startswith(f"{name}.") for alias in aliases)


def _top_before(site: Site) -> list[ast.stmt]:
    body = site.tree.body if site.tree else []
    return body[: body.index(site.path[0])] if site.path and site.path[0] in body else body
