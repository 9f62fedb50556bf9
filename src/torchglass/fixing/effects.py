"""Reads from an expression's syntax what it may do. A call that is not known to be harmless may do anything."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from torchglass.diagnosis.sites import LOGGERS, MUTATORS, Site
from torchglass.diagnosis.syntax import last_name
from torchglass.fixing import scopes
from torchglass.fixing.edits import NotApplicable

REDUCTIONS = ("sum", "mean", "max", "min", "amax", "amin", "any", "all", "norm", "std", "var", "count_nonzero")
ELEMENTWISE = (
    *("abs", "neg", "sign", "sin", "cos", "tanh", "exp", "expm1", "log", "log1p", "sqrt", "rsqrt", "square", "pow"),
    *("relu", "gelu", "silu", "sigmoid", "softplus", "clamp", "clamp_min", "clamp_max", "clip", "floor", "round"),
    *("isnan", "isinf", "isfinite", "nan_to_num", "clone", "detach", "float", "double", "zeros_like", "ones_like"),
)
_PURE = (
    *REDUCTIONS,
    *ELEMENTWISE,
    *("softmax", "log_softmax", "matmul", "cumsum", "flip", "roll", "cat", "stack", "where", "masked_fill", "maximum"),
    *("minimum", "reshape", "view", "flatten", "transpose", "permute", "unsqueeze", "squeeze", "to", "item", "tolist"),
    *("size", "dim", "numel", "len", "int", "str", "repr", "format", "type", "isinstance", "nonzero"),
)
_TAKING_VALUES = (
    *("pow", "clamp", "clamp_min", "clamp_max", "clip", "matmul", "where", "masked_fill", "maximum", "minimum"),
    *("reshape", "view", "to", "type", "format"),
)
_WITHOUT_GRADIENT = (
    *("detach", "zeros_like", "ones_like", "isnan", "isinf", "isfinite", "any", "all", "count_nonzero", "nonzero"),
    *("item", "tolist", "size", "dim", "numel", "len", "int"),
)
_PROPERTIES = ("shape", "dtype", "device", "ndim", "data")
_CASTS = ("to", "type")
_ACTIVATIONS = ("relu", "silu")
"""Their second argument is `inplace`."""
_OF_MODULES = ("torch", "F", "math", "torch.nn.functional", "nn.functional")
_UNMOVABLE = (ast.NamedExpr, ast.Yield, ast.YieldFrom, ast.Await, ast.Starred)
_BUILTINS = ("abs", "round", "float", "int", "len", "str", "repr", "format", "type", "isinstance")


def calls_in(node: ast.AST) -> Iterator[ast.Call]:
    """Yield the calls in the order in which they are made."""
    for child in ast.iter_child_nodes(node):
        yield from calls_in(child)
    if isinstance(node, ast.Call):
        yield node


def is_known(call: ast.Call) -> bool:
    """Say whether a call is one of a tensor's or PyTorch's own that only computes."""
    if not isinstance(call.func, ast.Attribute):
        return last_name(call.func) in _BUILTINS
    if call.func.attr not in _PURE or writes(call) or is_log(call):
        return False
    return is_of_a_module(call) or not _may_be_a_layer(call, call.func)


def _may_be_a_layer(call: ast.Call, method: ast.Attribute) -> bool:
    """Tell `block.norm(x)` from `x.norm(2)`: a tensor's method of that name takes no tensor."""
    takes_a_value = any(names_in(each) - {"torch", "dim"} for each in call.args)
    return ast.unparse(method.value) == "self" or (takes_a_value and method.attr not in _TAKING_VALUES)


def unknown_calls(*nodes: ast.AST) -> list[ast.Call]:
    return [call for node in nodes for call in calls_in(node) if not is_known(call)]


def is_log(call: ast.Call) -> bool:
    is_logarithm = last_name(call.func) == "log" and (not call.args or is_of_a_module(call))
    return last_name(call.func) in LOGGERS and not is_logarithm


def is_of_a_module(call: ast.Call) -> bool:
    """Say whether it is a call such as `F.relu(x)`. In `F.relu()`, `F` is a tensor."""
    return isinstance(call.func, ast.Attribute) and ast.unparse(call.func.value) in _OF_MODULES and bool(call.args)


def writes(node: ast.AST) -> bool:
    """Say whether a node visibly changes a tensor or a container in place."""
    match node:
        case ast.AugAssign() | ast.Subscript(ctx=ast.Store() | ast.Del()):
            return True
        case ast.Call(function, arguments, keywords):
            name = str(last_name(function))
            is_in_place = name.endswith("_") and not name.endswith("__")
            is_in_place |= name in _ACTIVATIONS and len(arguments) > 1
            return is_in_place or name in MUTATORS or any(each.arg in ("out", "inplace") for each in keywords)
    return False


def is_movable(*nodes: ast.AST) -> bool:
    """Say whether expressions assign no variable, suspend no function, and exhaust no iterator by unpacking it."""
    return not any(isinstance(each, _UNMOVABLE) for node in nodes for each in ast.walk(node))


def require_builtins(site: Site, *nodes: ast.AST) -> None:
    """Refuse code that calls a function of the program's own, which `is_known` would take for Python's."""
    called = {call.func.id for node in nodes for call in calls_in(node) if isinstance(call.func, ast.Name)}
    for name in _BUILTINS:
        if name in called and scopes.is_shadowed(site, name):
            raise NotApplicable(f"the name {name} means something else there")


def names_in(*nodes: ast.AST) -> set[str]:
    return {each.id for node in nodes for each in ast.walk(node) if isinstance(each, ast.Name)}


def values_in(node: ast.AST) -> set[str]:
    """Return the variables and attributes whose values an expression uses, and the unknown functions that it calls."""
    match node:
        case ast.Call(ast.Attribute(owner), arguments, keywords) if is_known(node):
            parts: list[ast.AST] = [*([] if is_of_a_module(node) else [owner]), *arguments, *keywords]
        case ast.Call(ast.Name(), arguments) if is_known(node):
            parts = [*arguments]
        case ast.Name() | ast.Attribute():
            return {ast.unparse(node)}
        case _:
            parts = list(ast.iter_child_nodes(node))
    return {name for part in parts for name in values_in(part)}


def gradient_sources(node: ast.AST) -> set[str]:
    """Return the values that an expression's gradient reaches. A part for which that is unclear is returned whole."""
    if isinstance(node, ast.Constant) or _stops_the_gradient(node):
        return set()
    match node:
        case ast.Call(ast.Attribute(owner, name), arguments, keywords) if is_known(node) and name not in _CASTS:
            parts: list[ast.AST] = [*([] if is_of_a_module(node) else [owner]), *arguments, *keywords]
        case ast.BinOp() | ast.UnaryOp() | ast.List() | ast.Tuple() | ast.keyword():
            parts = [each for each in ast.iter_child_nodes(node) if isinstance(each, ast.expr)]
        case ast.Subscript(owner, ast.Tuple()):  # Any other index may choose from a list of tensors.
            parts = [owner]
        case _:
            return {ast.unparse(node)}
    return {name for part in parts for name in gradient_sources(part)}


def read_without_gradient(node: ast.AST) -> set[str]:
    """Return the values that an expression reads through a part that has no gradient, such as `y > 0`."""
    if not _stops_the_gradient(node):
        return {name for part in ast.iter_child_nodes(node) for name in read_without_gradient(part)}
    return values_in(node.value if isinstance(node, ast.Attribute) else node)


def _stops_the_gradient(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        return is_known(node) and last_name(node.func) in _WITHOUT_GRADIENT
    return isinstance(node, ast.Compare) or (isinstance(node, ast.Attribute) and node.attr in _PROPERTIES)


def is_whole_reduction(node: ast.AST) -> bool:
    """Say whether it is a call such as `x.sum()` or `torch.any(x)`, whose result has no dimension."""
    if not (isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and is_known(node)):
        return False
    return node.func.attr in REDUCTIONS and len(node.args) == is_of_a_module(node) and not node.keywords
