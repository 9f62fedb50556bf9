"""Finds the statements and the functions that only raise where a condition holds."""

from __future__ import annotations

import ast
from typing import NamedTuple

from torchglass.analysis import conditions, effects, scopes
from torchglass.analysis.effects import Effect
from torchglass.analysis.names import function_name, module
from torchglass.analysis.sites import Site
from torchglass.analysis.syntax import last_name


class Check(NamedTuple):
    failing: ast.expr
    error: ast.expr
    handling: list[ast.stmt]
    """What runs where the check fails."""


def check_at(site: Site) -> Check | None:
    match statement := site.statement:
        case ast.If(test, [*before, ast.Raise(ast.expr() as error, None)], _):
            is_a_message = all(
                isinstance(each, ast.Assign | ast.AugAssign) or effects.only_logs(site, [each]) for each in before
            )
            return Check(test, error, statement.body) if is_a_message else None
        case ast.If(test, [ast.Assert(ast.Constant(False), message)], []):
            return _of_an_assert(site, test, message, statement.body)
        case ast.Assert(test, message):
            return _of_an_assert(site, ast.UnaryOp(ast.Not(), test), message, [statement])
    return None


def _of_an_assert(site: Site, failing: ast.expr, message: ast.expr | None, handling: list[ast.stmt]) -> Check:
    text = message or ast.Constant(ast.unparse(conditions.simplified(ast.UnaryOp(ast.Not(), failing))))
    # `python -O` skips an assert.
    failing = ast.BoolOp(ast.And(), [module("__debug__"), failing])
    return Check(failing, ast.Call(module("AssertionError"), [text], []), handling)


def kind_of(error: ast.expr) -> str:
    return function_name(error) if isinstance(error, ast.Call) else str(last_name(error))


def message_of(error: ast.expr, kind: str) -> str:
    """Return the message as constant text. What it computed stands there as its source, in braces."""
    match getattr(error, "args", []):
        case [ast.Constant(str(text))]:
            return text
        case [ast.JoinedStr(parts)]:
            return "".join(str(each.value) if isinstance(each, ast.Constant) else ast.unparse(each) for each in parts)
    return ast.unparse(error) if isinstance(error, ast.Call) and error.args else kind


def checked_parameter(site: Site) -> tuple[str, ast.expr] | None:
    """Return the variable that the statement tests, and the error, if to raise that is all that its function does."""
    function = site.function
    if function is None or site.module is None or effects.of(site, *function.body) != Effect.RAISES:
        return None
    match site.statement:
        case ast.If(ast.UnaryOp(ast.Not(), ast.Name(name)), body, []):
            errors = [node.exc for each in body for node in ast.walk(each) if isinstance(node, ast.Raise) and node.exc]
        case ast.Assert(ast.Name(name)):
            errors = [module("AssertionError")]
        case _:
            return None
    raising = [node for node in ast.walk(function) if isinstance(node, ast.Raise | ast.Assert)]
    if len(errors) != 1 or len(raising) != 1 or len(scopes.bindings(name, function)) != 1:
        return None
    return name, errors[0]
