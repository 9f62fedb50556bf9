"""Moves work that depends on no variable, such as a check of a version, out of the function. Several rules share it."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from torchglass.analysis import NotApplicable, scopes
from torchglass.analysis.names import function_name, qualified
from torchglass.analysis.operations import operation
from torchglass.analysis.sites import Site
from torchglass.analysis.syntax import dotted
from torchglass.rules.edits import Anchor, Edit, Precede, Replace, edit_at

_PURE = (
    *("packaging.version.parse", "packaging.version.Version", "distutils.version.LooseVersion", "re.compile"),
    *("importlib.metadata.version", "importlib.util.find_spec", "platform.system", "json.dumps", "json.loads"),
)
_OF_NUMPY = (
    *("array", "asarray", "arange", "linspace", "logspace", "geomspace", "zeros", "ones", "full", "eye", "identity"),
    *("tri", "tril", "triu", "diag", "stack", "concatenate", "tile", "repeat", "reshape", "transpose", "flip", "roll"),
    *("sqrt", "exp", "log", "log2", "log10", "log1p", "sin", "cos", "tan", "tanh", "arctan", "power", "abs", "clip"),
    *("ceil", "floor", "round", "sum", "prod", "mean", "cumsum", "cumprod", "outer", "dot", "kron", "deg2rad"),
    *("hanning", "hamming", "blackman", "bartlett", "kaiser", "float32", "float64", "int32", "int64", "linalg.inv"),
)
"""These give one array or number, and the same one each time. Others read files, keep state, or give an iterator."""
_CONVERSIONS = ("builtins.int", "builtins.float", "builtins.len")
_CONSTANTS = ("numpy.", "math.", "torch.float", "torch.pi", "builtins.")
_AT_IMPORT = "it is computed when the file is imported, and raises there if it cannot be"


def edits(site: Site) -> Iterator[Edit]:
    candidates = [site.node] if site.node else site.nodes
    call = next((node for node in candidates if isinstance(node, ast.Call) and _is_constant(site, node)), None)
    if call is None or site.function is None or site.module is None or operation(call):
        return
    value: ast.expr = call
    for outer in site.module.around(call):
        if not (isinstance(outer, ast.expr) and _is_constant(site, outer)):
            break
        value = value if isinstance(outer, ast.List | ast.Tuple) else outer
    # Several edits of one file are made together, and each needs a name of its own.
    namesakes = [each for each in site.module.calls[function_name(call)] if _is_pure(qualified(each.func))]
    name = scopes.unused_name(site, "_" + function_name(call).upper(), skip=namesakes.index(call))
    is_used_up = isinstance(site.parents[value], ast.BinOp | ast.Compare | ast.If)
    use = name if is_used_up else name + _copying(value)
    changes = Precede(Anchor.of(site.path[0]), f"{name} = {ast.unparse(value)}"), Replace(Anchor.of(value), use)
    yield edit_at(site, "compute it once, outside the function", *changes, caveats=[_AT_IMPORT])


def _copying(value: ast.expr) -> str:
    """Return the call that copies a value, if one call of the function could otherwise change it for the next."""
    match value:
        case ast.Call(function) if qualified(function) == "torch.from_numpy":
            return ".clone()"
        case ast.Call(function) if qualified(function).startswith("numpy."):
            return ".copy()"
        case ast.Call(function) if qualified(function) != "json.loads":
            return ""
        case ast.Call() | ast.List():
            raise NotApplicable("all calls would share one container, which any of them could change")
    ways = {_copying(each) for each in ast.iter_child_nodes(value) if isinstance(each, ast.expr)}
    return ".clone()" if ".clone()" in ways else max(ways, default="")


def _is_constant(site: Site, node: ast.AST) -> bool:
    """Say whether an expression is made of literals and of pure functions that the file imports before its function."""
    match node:
        case ast.Name() | ast.Attribute():
            return _is_imported_earlier(site, node) and _never_changes(site, node)
        case ast.Call(function):
            if not _is_pure(qualified(function)):
                return False
        case ast.Constant() | ast.operator() | ast.cmpop() | ast.unaryop() | ast.Load():
            return True
        case ast.BinOp() | ast.UnaryOp() | ast.Compare() | ast.List() | ast.Tuple() | ast.keyword():
            pass
        case _:
            return False
    return all(_is_constant(site, each) for each in ast.iter_child_nodes(node))


def _is_pure(name: str) -> bool:
    is_of_numpy = name.startswith("numpy.") and name.removeprefix("numpy.") in _OF_NUMPY
    return name in (*_PURE, *_CONVERSIONS, "torch.from_numpy") or is_of_numpy or name.startswith("math.")


def _is_imported_earlier(site: Site, node: ast.expr) -> bool:
    imports = site.module.top_level.get(dotted(node).partition(".")[0], []) if site.module else []
    is_earlier = all(isinstance(each, ast.alias) and each.lineno < site.path[0].lineno for each in imports)
    return bool(qualified(node)) and is_earlier and bool(imports or qualified(node).startswith("builtins."))


def _never_changes(site: Site, node: ast.expr) -> bool:
    """Tell a function or a constant from what the program may set or fill later, such as `config.SIZE`."""
    name, is_called = qualified(node), getattr(site.parents[node], "func", None) is node
    return is_called or name.endswith(".__version__") or name.startswith(_CONSTANTS)
