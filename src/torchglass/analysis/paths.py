"""Follows every path through a branch, and writes what each leaves behind in terms of the values before the branch."""

from __future__ import annotations

import ast
import copy
import itertools
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from torchglass.analysis import NotApplicable, effects, gradients, operations
from torchglass.analysis.names import qualified
from torchglass.analysis.syntax import names_in, span_of

RESULT = "return"
_MOST_PATHS = 8
_LONGEST = 400
_SCOPED = (ast.Lambda, ast.comprehension)


class End(NamedTuple):
    values: dict[str, ast.expr]
    """Of each variable that the path assigned, and of `RESULT` if it returned."""
    evaluated: list[ast.expr]
    """Its expressions as they are written, with its tests, in the order in which they run."""
    tests: list[ast.expr]


class Fork(NamedTuple):
    test: ast.expr
    then: Fork | End
    otherwise: Fork | End


def follow(statements: list[ast.stmt]) -> Fork:
    """Follow the statements, of which the first is the `if`."""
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


def keeps_its_operations(end: End, outputs: list[ast.expr]) -> bool:
    """Say whether the tests and outputs of a path do what its statements did.

    No operation may be dropped, since it could have raised. An unknown call may write to a tensor, so on a path that
    has one, none may be repeated or moved either.
    """
    before, after = (
        [span_of(operation) for each in side for operation in _operations(each)]
        for side in (end.evaluated, [*end.tests, *outputs])
    )
    return before == after if effects.unknown_calls(*end.evaluated) else set(before) == set(after)


def _operations(node: ast.AST) -> Iterator[ast.expr]:
    """Yield the operations in the order in which they run. One that may skip its operands is also yielded first."""
    if isinstance(node, ast.IfExp | ast.BoolOp):
        yield node
    for child in ast.iter_child_nodes(node):
        yield from _operations(child)
    if isinstance(node, ast.Call | ast.BinOp | ast.UnaryOp | ast.Compare | ast.Subscript | ast.IfExp | ast.BoolOp):
        yield node


def _follow(statements: list[ast.stmt], state: End) -> Fork | End:
    state = End(dict(state.values), list(state.evaluated), list(state.tests))
    if len(state.tests) >= _MOST_PATHS:
        raise NotApplicable("it has too many paths")
    for index, statement in enumerate(statements):
        match statement:
            case ast.If(test, body, orelse):
                state.tests.append(test := _value(test, state))
                rest = statements[index + 1 :]
                return Fork(test, _follow([*body, *rest], state), _follow([*orelse, *rest], state))
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                state.values[name] = _value(value, state)
            case ast.Return(value) if value:
                state.values[RESULT] = _value(value, state)
                break
            case ast.Pass():
                pass
            case _:
                raise NotApplicable(f"line {statement.lineno} does more than compute a value")
    return state


def _may_log(call: ast.Call) -> bool:
    return effects.looks_like_logging(call) or qualified(call.func) == "builtins.print"


def _value(node: ast.expr, state: End) -> ast.expr:
    for each in ast.walk(node):
        if operations.writes(each) or (isinstance(each, ast.Call) and _may_log(each)):
            raise NotApplicable(f"line {node.lineno} has a side effect")
        if isinstance(each, _SCOPED) or not effects.is_movable(each) or "super" in names_in(each):
            raise NotApplicable(f"line {node.lineno} cannot be moved")
    state.evaluated.append(node)

    value = substituted(node, state.values)
    if len(ast.unparse(value)) > _LONGEST:
        raise NotApplicable("its sides are too long to be written as expressions")
    return value


def substituted(node: ast.expr, values: Mapping[str, ast.expr]) -> ast.expr:
    """Return a copy of an expression, with expressions in the place of variables."""

    class Substitute(ast.NodeTransformer):
        def visit_Name(self, name: ast.Name) -> ast.expr:
            return values.get(name.id, name)

    result: ast.expr = Substitute().visit(copy.deepcopy(node))
    return result


def outputs(end: End, names: list[str]) -> list[ast.expr]:
    """List the values that a path leaves in the variables, or those that it returns."""
    values = [end.values.get(name, ast.Name(name, ast.Load())) for name in names]
    return unpacked(values[0]) if names == [RESULT] else values


def unpacked(value: ast.expr) -> list[ast.expr]:
    """List the values that a `return` gives. A tuple of one stays whole, since it differs from its element."""
    return list(value.elts) if isinstance(value, ast.Tuple) and len(value.elts) > 1 else [value]


def only_read_inside(ends: list[End], sides: list[list[ast.expr]]) -> set[str]:
    """Return what the sides and inner tests read without a gradient. `torch.cond` gives a zero one to all it reads."""
    values = list(itertools.chain(*sides))
    read = {name for value in values for name in gradients.read_without_gradient(value)}
    read |= {name for end in ends for test in end.tests[1:] for name in gradients.values_in(test)}
    return read - {name for value in values for name in gradients.sources(value)}
