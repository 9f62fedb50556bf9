"""Says whether the program may catch an exception, so that another type in its place would change what runs."""

from __future__ import annotations

import ast
import builtins

from torchglass.analysis import NotApplicable, effects
from torchglass.analysis.modules import Module
from torchglass.analysis.names import fact_of, qualified
from torchglass.analysis.sites import Site
from torchglass.analysis.syntax import last_name, names_in

_ERRORS = (
    "Exception",
    "AssertionError",
    "FloatingPointError",
    "OverflowError",
    "RuntimeError",
    "ValueError",
    "TypeError",
)
"""Those that report a fault. Python itself catches others, such as `StopIteration` and `AttributeError`."""
_FOREIGN = ("importlib.", "os.", "numpy.", "torch.linalg.", "torch.cuda.", "torch.backends.", "builtins.getattr")


def require_uncaught(site: Site, kind: str, error: ast.expr, caller: Site | None = None) -> None:
    """Refuse an exception that a handler may tell from a RuntimeError."""
    sites = [site, caller] if caller else [site]
    modules = {*site.program.own_modules, *(each.module for each in sites if each.module)}
    nodes = [node for each in modules for node in each.handlers_and_classes]
    homes = {node: each for each in modules for node in each.handlers_and_classes}
    classes = {node.name: node.bases for node in nodes if isinstance(node, ast.ClassDef)}
    bases = _bases(kind, classes)
    if seen := fact_of(getattr(error, "func", error)):
        bases |= {name.rpartition(".")[2] for name in seen.bases}
    catching = bases | _bases("RuntimeError", {})
    for node in (each for each in nodes if not isinstance(each, ast.ClassDef)):
        if not any(_may_run(each, node, homes[node], modules) for each in sites):
            continue
        if isinstance(node, ast.ExceptHandler) and not _may_reach_own_code(homes[node].parents[node]):
            continue
        named = node.type if isinstance(node, ast.ExceptHandler) else node
        parts = [each for each in ast.walk(named) if isinstance(each, ast.Name | ast.Attribute)] if named else []
        is_unknown = any(
            isinstance(each, ast.Name) and not qualified(each) and each.id not in classes for each in parts
        )
        if named is None or is_unknown or not catching.isdisjoint(map(last_name, parts)):
            raise NotApplicable(f"the program may catch the {kind}")
    own = {name for name in bases if not hasattr(builtins, name)} if seen else {*classes}
    if not bases - own <= {name for each in _ERRORS for name in _bases(each, {})} or "Exception" not in bases:
        raise NotApplicable(f"Python or a library may catch the {kind}")


def require_unnamed(site: Site, kind: str) -> None:
    """Refuse an exception that a handler names. One for any exception goes on catching what takes its place."""
    for module in {*site.program.own_modules, *filter(None, [site.module])}:
        for node in (each for each in module.handlers_and_classes if not isinstance(each, ast.ClassDef)):
            named = node.type if isinstance(node, ast.ExceptHandler) else node
            if named and kind in names_in(named):
                raise NotApplicable(f"the program may catch the {kind}")


def _may_run(site: Site, node: ast.AST, home: Module, modules: set[Module]) -> bool:
    """Leave out what stands in a plain function that no recorded file mentions, as most of a library's do."""
    outermost = [node, *home.around(node)][-2]
    if not isinstance(outermost, ast.FunctionDef) or any(
        not qualified(getattr(each, "func", each)) for each in outermost.decorator_list
    ):
        return True
    return outermost in site.path or any(outermost.name in each.mentioned for each in modules)


def _may_reach_own_code(guarded: ast.AST) -> bool:
    """Tell a `try` around an import, or around calls of PyTorch and of Python, from one that could cover a check."""
    body = getattr(guarded, "body", [])
    is_foreign = (
        qualified(call.func).startswith(_FOREIGN) and not call.keywords for call in effects.unknown_calls(*body)
    )
    has_a_check = any(isinstance(node, ast.Raise | ast.Assert) for each in body for node in ast.walk(each))
    return has_a_check or not all(is_foreign)


def _bases(kind: str, classes: dict[str, list[ast.expr]]) -> set[str]:
    """Return the name of an exception class with those of its bases, as far as they are known."""
    if kind in classes:
        others = {name: bases for name, bases in classes.items() if name != kind}
        return {kind}.union(*(_bases(str(last_name(base)), others) for base in classes[kind]))
    return {kind, *(each.__name__ for each in getattr(getattr(builtins, kind, None), "__mro__", ()))}
