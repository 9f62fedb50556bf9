"""Turns the test of an `if` into one boolean tensor without dimensions."""

from __future__ import annotations

import ast
import functools

from torchglass.diagnosis.syntax import last_name
from torchglass.fixing import effects
from torchglass.fixing.edits import NotApplicable

_TESTS = ("any", "all", "isnan", "isinf", "isfinite")
_EXACT = 256
"""Whole numbers up to this compare alike in every dtype."""


def is_about_a_tensor(test: ast.expr) -> bool:
    methods = (call.func.attr for call in effects.calls_in(test) if isinstance(call.func, ast.Attribute))
    return any(name in (*effects.REDUCTIONS, *_TESTS, "item") for name in methods)


def as_tensor(test: ast.expr) -> ast.expr:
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
        case ast.Compare(_, [ast.Is() | ast.IsNot() | ast.In() | ast.NotIn()]):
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
    is_boolean = isinstance(test, ast.Compare) or (isinstance(test, ast.Call) and last_name(test.func) in _TESTS)
    test = test if is_boolean else method(test, "bool")
    return test if _has_no_dimension(test) else method(test, "reshape", ast.Tuple([], ast.Load()))


def can_always_run(test: ast.expr) -> bool:
    """Say whether a test is harmless where the original would not have come to it: no index, and no unknown call."""
    risky = (isinstance(node, ast.Subscript | ast.FloorDiv | ast.Mod) for node in ast.walk(test))
    return not any(risky) and not effects.unknown_calls(test)


def method(owner: ast.expr, name: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Attribute(owner, name, ast.Load()), list(arguments), [])


def _without_item(node: ast.expr, other: ast.expr) -> ast.expr:
    """Python compares in double precision. A tensor would first round the other side to its own dtype."""
    match node:
        case ast.Call(ast.Attribute(owner, "item"), []):
            is_exact = isinstance(other, ast.Constant) and other.value in range(_EXACT)
            return owner if is_exact else method(owner, "double")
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
