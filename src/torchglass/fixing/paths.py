"""Follows every path through a branch, and writes what each leaves behind in terms of the values before the branch."""

from __future__ import annotations

import ast
import copy
from collections.abc import Iterator
from typing import NamedTuple

from torchglass.fixing import effects
from torchglass.fixing.edits import NotApplicable

RESULT = "return"
_MOST_PATHS = 8
_LONGEST = 400
_SCOPED = (ast.Lambda, ast.comprehension, ast.NamedExpr, ast.Yield, ast.YieldFrom, ast.Await, ast.Starred)


class End(NamedTuple):
    values: dict[str, ast.expr]
    """Of each variable that the path assigned, and of `RESULT` if it returned."""
    calls: list[ast.Call]
    """The unknown calls that it made, in order, with those of its tests."""
    tests: list[ast.expr]


class Fork(NamedTuple):
    test: ast.expr
    then: Fork | End
    otherwise: Fork | End


def follow(statements: list[ast.stmt]) -> Fork:
    """The first statement is the `if`."""
    fork = _follow(statements, End({}, [], []))
    assert isinstance(fork, Fork)
    if len(list(ends(fork))) > _MOST_PATHS:
        raise NotApplicable("it has too many paths")
    return fork


def ends(path: Fork | End) -> Iterator[End]:
    if isinstance(path, End):
        yield path
    else:
        yield from (*ends(path.then), *ends(path.otherwise))


def _follow(statements: list[ast.stmt], state: End) -> Fork | End:
    state = End(dict(state.values), list(state.calls), list(state.tests))
    if len(state.tests) >= _MOST_PATHS:
        raise NotApplicable("it has too many paths")
    for index, statement in enumerate(statements):
        match statement:
            case ast.If(test, body, orelse):
                state.tests.append(test := _value(test, state))
                rest = statements[index + 1 :]
                return Fork(test, _follow([*body, *rest], state), _follow([*orelse, *rest], state))
            case ast.Assign([ast.Name(name)], value):
                state.values[name] = _value(value, state)
            case ast.Return(value) if value:
                state.values[RESULT] = _value(value, state)
                break
            case ast.Pass():
                pass
            case _:
                raise NotApplicable(f"line {statement.lineno} does more than compute a value")
    return state


def _value(node: ast.expr, state: End) -> ast.expr:
    for each in ast.walk(node):
        if effects.writes(each) or (isinstance(each, ast.Call) and effects.is_log(each)):
            raise NotApplicable(f"line {node.lineno} has a side effect")
        if isinstance(each, _SCOPED) or (isinstance(each, ast.Name) and each.id in ("super", "locals")):
            raise NotApplicable(f"line {node.lineno} cannot be moved")
    state.calls.extend(effects.unknown_calls(node))

    class Substitute(ast.NodeTransformer):
        def visit_Name(self, name: ast.Name) -> ast.expr:
            return state.values.get(name.id, name)

    value: ast.expr = Substitute().visit(copy.deepcopy(node))
    if len(ast.unparse(value)) > _LONGEST:
        raise NotApplicable("its sides are too long to be written as expressions")
    return value
