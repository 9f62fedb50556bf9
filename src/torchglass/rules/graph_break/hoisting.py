"""Moves work that depends on no variable, such as a check of a version, out of the function. Several rules share it."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from torchglass.analysis import NotApplicable, operations, scopes
from torchglass.analysis.names import function_name, qualified
from torchglass.analysis.operations import operation
from torchglass.analysis.sites import Site
from torchglass.rules.edits import Anchor, Edit, Precede, Replace, edit_at

_PURE = (
    *("packaging.version.parse", "packaging.version.Version", "distutils.version.LooseVersion", "re.compile"),
    *("importlib.metadata.version", "importlib.util.find_spec", "platform.system", "json.dumps", "json.loads"),
)
_OF_NUMPY = ("numpy.random.", "numpy.load", "numpy.save", "numpy.empty", "numpy.fromfile", "numpy.seterr")
"""Those of NumPy's functions that give something else each time, or have an effect."""


def edits(site: Site) -> Iterator[Edit]:
    calls = (node for node in site.nodes if isinstance(node, ast.Call) and _is_constant(site, node))
    call = (
        site.node
        if isinstance(site.node, ast.Call) and _is_constant(site, site.node)
        else None
        if site.node
        else next(calls, None)
    )
    if call is None or site.function is None or operation(call):
        return
    value: ast.expr = call
    while isinstance(outer := site.parents[value], ast.expr) and _is_constant(site, outer):
        value = outer
    is_used_up = isinstance(outer, ast.BinOp | ast.Compare | ast.If | ast.IfExp | ast.BoolOp) or isinstance(
        value, ast.Compare
    )
    if not is_used_up and any(map(operations.writes, ast.walk(site.function))):
        raise NotApplicable("its function writes in place, which could change a value that all calls share")
    name = scopes.unused_name(site, "_" + function_name(call).upper())
    changes = Precede(Anchor.of(site.path[0]), f"{name} = {ast.unparse(value)}"), Replace(Anchor.of(value), name)
    caveats = (
        "it is computed when the file is imported, and raises there if it cannot be",
        "" if is_used_up else "all calls share the one value",
    )
    yield edit_at(site, "compute it once, outside the function", *changes, caveats=caveats)


def _is_constant(site: Site, node: ast.AST) -> bool:
    """Say whether an expression is made of literals and of pure functions that the file imports before its function."""
    match node:
        case ast.Name(name):
            imports = site.module.top_level.get(name, []) if site.module else []
            is_earlier = all(isinstance(each, ast.alias) and each.lineno < site.path[0].lineno for each in imports)
            return bool(qualified(node)) and is_earlier and bool(imports or qualified(node).startswith("builtins."))
        case ast.Attribute(owner, name) if qualified(node):
            is_called = isinstance(site.parents[node], ast.Call | ast.Attribute)
            return _is_constant(site, owner) and (
                is_called or name in ("__version__", "pi") or qualified(node).startswith(("numpy.", "torch.float"))
            )
        case ast.Call(function):
            name = qualified(function)
            is_of_numpy = name.startswith("numpy.") and not name.startswith(_OF_NUMPY)
            is_a_conversion = name in ("torch.from_numpy", "builtins.int", "builtins.float", "builtins.len")
            if not (name in _PURE or is_of_numpy or is_a_conversion or name.startswith("math.")):
                return False
        case ast.Constant() | ast.operator() | ast.cmpop() | ast.unaryop() | ast.Load():
            return True
        case ast.BinOp() | ast.UnaryOp() | ast.Compare() | ast.List() | ast.Tuple() | ast.keyword():
            pass
        case _:
            return False
    return all(_is_constant(site, each) for each in ast.iter_child_nodes(node))
