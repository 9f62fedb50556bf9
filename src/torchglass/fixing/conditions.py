"""Turns the test of an `if` into one boolean tensor without dimensions."""

from __future__ import annotations

import ast
import functools

from torchglass.diagnosis.syntax import last_name
from torchglass.fixing import effects
from torchglass.fixing.edits import NotApplicable

_PREDICATES = ("isnan", "isinf", "isfinite")
_REAL = ("max", "min", "amax", "amin", "any", "all", "norm", "std", "var", "count_nonzero", "abs")
"""Their results are never complex."""
_NOT_OF_TENSORS = (ast.Is, ast.IsNot, ast.In, ast.NotIn)
_FITS_EVERY_DTYPE = range(128)
_FITS_A_DOUBLE = 2**53


def is_about_a_tensor(test: ast.expr) -> bool:
    methods = (call.func.attr for call in effects.calls_in(test) if isinstance(call.func, ast.Attribute))
    return any(name in (*effects.REDUCTIONS, *_PREDICATES, "item") for name in methods)


def as_tensor(test: ast.expr) -> ast.expr:
    """Return an expression that is true where the test is, or else raises. It never gives another dtype than bool."""
    match test:
        case ast.UnaryOp(ast.Not(), ast.UnaryOp(ast.Not(), inner)):
            return as_tensor(inner)
        case ast.UnaryOp(ast.Not(), inner):
            return ast.UnaryOp(ast.Invert(), as_tensor(inner))
        case ast.BoolOp(logic, parts):
            if not all(map(is_about_a_tensor, parts)) or not all(map(can_always_run, parts[1:])):
                raise NotApplicable("one part of its condition may protect the next")
            operator = ast.BitAnd() if isinstance(logic, ast.And) else ast.BitOr()
            return functools.reduce(lambda left, right: ast.BinOp(left, operator, right), map(as_tensor, parts))
        case ast.Compare(_, operators) if any(isinstance(each, _NOT_OF_TENSORS) for each in operators):
            raise NotApplicable("its condition is not a tensor's")
        case ast.Compare(left, operators, values) if len(operators) > 1:
            pairs = zip([left, *values], operators, values, strict=False)
            return as_tensor(ast.BoolOp(ast.And(), [ast.Compare(a, [operator], [b]) for a, operator, b in pairs]))
        case ast.Compare(left, [operator], [right]):
            test = ast.Compare(_without_item(left, right), [operator], [_without_item(right, left)])
        case _:
            test = _without_item(test, ast.Constant(0))
    if any(last_name(call.func) in ("item", "tolist", "equal", "allclose") for call in effects.calls_in(test)):
        raise NotApplicable("its condition computes with a Python number")
    if not is_boolean(test):
        test = method(test, "bool")
    if _has_no_dimension(test) and is_about_a_tensor(test):
        return test
    if isinstance(test, ast.Compare):  # Where the run had a tensor, another caller may pass a Python number.
        test = method(ast.Name("torch"), "as_tensor", test)
    return method(test, "reshape", ast.Tuple([], ast.Load()))


def needs_its_number(test: ast.expr) -> bool:
    """Say whether it compares the result of `.item()` in a way that a tensor may not do exactly."""
    match test:
        case ast.Compare(left, [operator], [right]) if not isinstance(operator, _NOT_OF_TENSORS):
            sides = _without_item(left, right), _without_item(right, left)
            return any(last_name(call.func) == "item" for side in sides for call in effects.calls_in(side))
    return False


def is_boolean(node: ast.expr) -> bool:
    """Say whether a tensor's dtype is bool. That of `x.any()` is uint8 if `x` has it, and `~` then never gives 0."""
    match node:
        case ast.Compare():
            return True
        case ast.UnaryOp(ast.Invert(), inner):
            return is_boolean(inner)
        case ast.BinOp(left, ast.BitAnd() | ast.BitOr(), right):
            return is_boolean(left) and is_boolean(right)
        case ast.Call(ast.Attribute(owner, "any" | "all"), arguments):
            return is_boolean(arguments[0] if effects.is_of_a_module(node) else owner)
    return isinstance(node, ast.Call) and last_name(node.func) in (*_PREDICATES, "bool")


def literal_number(node: ast.expr) -> float | None:
    try:
        value = ast.literal_eval(node)
    except (ValueError, TypeError):
        return None
    return value if type(value) in (int, float) else None


def can_always_run(test: ast.expr) -> bool:
    """Say whether a test is harmless where the original would not have come to it: no index, and no unknown call."""
    risky = (isinstance(node, ast.Subscript | ast.FloorDiv | ast.Mod) for node in ast.walk(test))
    return not any(risky) and not effects.unknown_calls(test)


def method(owner: ast.expr, name: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Attribute(owner, name, ast.Load()), list(arguments), [])


def _without_item(node: ast.expr, other: ast.expr) -> ast.expr:
    """Drop `.item()` where the comparison stays exact. A tensor first converts the other side to its own dtype."""
    match node:
        case ast.Call(ast.Attribute(owner, "item"), []) if (number := literal_number(other)) is not None:
            if number in _FITS_EVERY_DTYPE:
                return owner
            is_real = isinstance(owner, ast.Call) and last_name(owner.func) in _REAL
            if abs(number) < _FITS_A_DOUBLE and is_real:
                return method(owner, "double")
    return node


def _has_no_dimension(node: ast.AST) -> bool:
    match node:
        case ast.Constant() | ast.operator() | ast.cmpop() | ast.unaryop():
            return True
        case ast.BinOp() | ast.Compare() | ast.UnaryOp():
            return all(map(_has_no_dimension, ast.iter_child_nodes(node)))
        case ast.Call(ast.Attribute(owner, name), []) if name in (*effects.ELEMENTWISE, "bool"):
            return _has_no_dimension(owner)
    return effects.is_whole_reduction(node)
