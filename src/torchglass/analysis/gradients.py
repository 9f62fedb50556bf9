"""Says which values an expression reads, and which of them its gradient reaches."""

from __future__ import annotations

import ast

from torchglass.analysis import operations, scopes
from torchglass.analysis.names import fact_of, function_name, qualified
from torchglass.analysis.syntax import literal_number, nodes_of

_WITHOUT_GRADIENT = (
    *(*operations.PREDICATES, *operations.OF_PYTHON, *operations.READING_NUMBERS, *operations.FACTORIES),
    *("detach", "any", "all", "count_nonzero", "nonzero", "len", "int", "long", "bool", "argmax", "argmin", "argsort"),
)
_ONLY_SELECTING = ("sum", "mean", "neg", "clone", "flip", "roll", "abs", "relu", "clamp", "where", "masked_fill")
_TAKING_A_SHAPE = ("expand_as", "view_as", "reshape_as")
_CASTS = ("to", "type", "type_as")


class Unclear(str):
    """The text of an expression whose gradient may reach any of its values, or none."""

    values: set[str]

    @classmethod
    def of(cls, node: ast.AST) -> Unclear:
        made = cls(ast.unparse(node))
        made.values = values_in(node)
        return made


def values_in(node: ast.AST) -> set[str]:
    """Return the variables and attributes whose values an expression uses, and the unknown functions that it calls."""
    match node:
        case ast.Call(_, _, keywords) if operations.is_known(node) or function_name(node) in operations.IN_PLACE:
            parts: list[ast.AST] = [*operations.operands(node), *keywords]
        case ast.Name() | ast.Attribute():
            return set() if qualified(node).startswith(("torch.", "math.")) else {ast.unparse(node)}
        case _:
            parts = list(ast.iter_child_nodes(node))
    return {name for part in parts for name in values_in(part)}


def read_first_in(statements: list[ast.stmt]) -> set[str]:
    """Return the values from before the statements that they may use."""
    assigned, used = scopes.assigned_in(*statements), (name for each in statements for name in values_in(each))
    return {name for name in used if name not in assigned or scopes.may_read_first(statements, name)}


def sources(node: ast.AST) -> set[str]:
    """Return the values that an expression's gradient reaches. A part for which that is unclear is returned whole."""
    if isinstance(node, ast.Constant) or stops(node) or qualified(node).startswith(("torch.", "math.")):
        return set()
    match node:
        case ast.Call(_, _, keywords) if (name := operations.operation(node)) and name not in _CASTS:
            given = operations.operands(node)
            parts: list[ast.AST] = [*given[:1]] if name in _TAKING_A_SHAPE else [*given, *keywords]
        case ast.BinOp() | ast.UnaryOp() | ast.List() | ast.Tuple() | ast.keyword():
            parts = [each for each in ast.iter_child_nodes(node) if isinstance(each, ast.expr)]
        case ast.Subscript(owner, ast.Tuple()):  # Any other index may choose from a list of tensors.
            parts = [owner]
        case ast.Name() | ast.Attribute():
            return {ast.unparse(node)}
        case _:
            return {Unclear.of(node)}
    return {name for part in parts for name in sources(part)}


def read_without_gradient(node: ast.AST) -> set[str]:
    """Return the values that an expression reads through a part that has no gradient, such as `y > 0`."""
    if not stops(node):
        return {name for part in ast.iter_child_nodes(node) for name in read_without_gradient(part)}
    return values_in(node.value if isinstance(node, ast.Attribute) else node)


def stops(node: ast.AST) -> bool:
    """Say whether no gradient passes from a node to its parts."""
    is_a_property = isinstance(node, ast.Attribute) and node.attr in (*operations.PROPERTIES, "data")
    is_a_number = isinstance(node, ast.Call) and qualified(node.func).startswith(("builtins.float", "math."))
    return (
        isinstance(node, ast.Compare) or is_a_property or is_a_number or operations.operation(node) in _WITHOUT_GRADIENT
    )


def keeps_zero(node: ast.AST) -> bool:
    """Say whether a zero gradient stays zero on its way through an expression. Times infinity or NaN, it does not."""
    match node:
        case _ if not sources(node) or isinstance(node, ast.Name | ast.Attribute):
            return True
        case ast.BinOp(left, ast.Add() | ast.Sub(), right):
            return keeps_zero(left) and keeps_zero(right)
        case ast.BinOp(left, ast.Mult() | ast.Div() as operator, right):
            is_scaled = bool(literal_number(right)) or (isinstance(operator, ast.Mult) and bool(literal_number(left)))
            return is_scaled and keeps_zero(left) and keeps_zero(right)
        case ast.UnaryOp(_, inner) | ast.Subscript(inner):
            return keeps_zero(inner)
        case ast.Call() if operations.operation(node) in (*operations.VIEWS, *_ONLY_SELECTING):
            return all(map(keeps_zero, operations.operands(node)))
    return False


def reaching(statements: list[ast.stmt], results: set[str], index: int) -> set[str]:
    """Return the values from before the statements that a gradient is sure to reach, on every path through them.

    It starts at the variables `results`, or at the value that a `return` has at `index`. To name a value that it may
    not reach would hide that this value has no gradient on some path.
    """
    found = results
    for statement in reversed(statements):
        match statement:
            case ast.Return(ast.expr() as value):
                found = _sure_sources(value.elts[index] if isinstance(value, ast.Tuple) else value)
            case ast.If(_, body, orelse):
                found = reaching(body, found, index) & reaching(orelse, found, index)
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                found = (found - {name}) | _sure_sources(value) if name in found else found
            case ast.AugAssign(ast.Name(name), _, value):
                found = found | _sure_sources(value) if name in found else found
            case _ if any(isinstance(node, ast.Return) for node in nodes_of(ast.Module([statement], []))):
                found = set()
            case _:
                found = found - scopes.assigned_in(statement)
    return found


def _sure_sources(node: ast.expr) -> set[str]:
    """Return `sources`, but look into a conditional expression, and into a subscript of what is seen to be a tensor."""
    parts = {ast.unparse(each): each for each in ast.walk(node) if isinstance(each, ast.Subscript | ast.IfExp)}
    found: set[str] = set()
    for source in sources(node):
        match parts.get(source):
            case ast.IfExp(_, then, otherwise):
                found |= _sure_sources(then) & _sure_sources(otherwise)
            case ast.Subscript(owner) if operations.operation(owner) or ((seen := fact_of(owner)) and seen.is_tensor):
                found |= _sure_sources(owner)
            case _:
                found.add(source)
    return found
