"""Says whether both sides of a branch can be computed without harm, so that `torch.where` can choose between them.

`torch.where` sends a zero gradient through the sides that are not taken, where zero times an infinite slope is NaN. So
it serves only sides that are linear in the same values.
"""

from __future__ import annotations

import ast
import itertools

from torchglass.analysis import conditions, effects, gradients, operations
from torchglass.analysis.paths import End, Fork
from torchglass.analysis.syntax import literal_number

_SMALLEST, _LARGEST = 1e-4, 6e4
"""A factor between these and its inverse are finite in float16, so a zero gradient stays zero."""


def suits_where(fork: Fork, ends: list[End], columns: list[tuple[ast.expr, ...]]) -> bool:
    if len(columns) > 1 and effects.unknown_calls(fork.test):
        return False  # Each `where` would evaluate the condition.
    if any(len(gradients.values_in(column[0])) > 1 and not have_one_dtype(column) for column in columns):
        return False  # The sides could differ in precision, which `torch.cond` reports.
    is_linear = all(map(_is_linear, itertools.chain(*columns))) and all(map(_have_one_shape, columns))
    return is_linear and all(conditions.can_always_run(test) for end in ends for test in end.tests[1:])


def _is_factor(node: ast.expr) -> bool:
    return (number := literal_number(node)) is not None and _SMALLEST <= abs(number) <= _LARGEST


def _is_linear(node: ast.expr) -> bool:
    match node:
        case ast.Name():
            return True
        case ast.Attribute(ast.Name(), name):
            return name not in (*operations.PROPERTIES, "T", "mT", "data")
        case ast.UnaryOp(ast.USub(), inner):
            return _is_linear(inner)
        case ast.BinOp(left, ast.Add() | ast.Sub(), right):
            return all(literal_number(each) is not None or _is_linear(each) for each in (left, right))
        case ast.BinOp(left, ast.Mult(), right):
            return any(
                (_is_factor(a) or literal_number(a) == 0) and _is_linear(b) for a, b in ((left, right), (right, left))
            )
        case ast.BinOp(left, ast.Div(), right):
            return _is_factor(right) and _is_linear(left)
    return False


def _have_one_shape(column: tuple[ast.expr, ...]) -> bool:
    return len({frozenset(gradients.values_in(value)) for value in column}) == 1


def have_one_dtype(column: tuple[ast.expr, ...]) -> bool:
    """Say whether linear sides have one dtype for all inputs: each value must meet the same kinds of numbers."""
    return len(set(map(_promotions, column))) == 1


def _promotions(node: ast.expr) -> object:
    """Describe how the dtype of a linear expression follows from those of its values."""
    if (number := literal_number(node)) is not None:
        return type(number)
    match node:
        case ast.UnaryOp(_, inner):
            return _promotions(inner)
        case ast.BinOp(left, ast.Div()):
            return frozenset((_promotions(left), float))
        case ast.BinOp(left, _, right):
            return frozenset((_promotions(left), _promotions(right)))
    return ast.unparse(node)
