"""Follows a Python value through variables, into helpers and out to their callers, and says what it is used for."""

from __future__ import annotations

import ast
import enum
from collections.abc import Iterator
from typing import NamedTuple

from torchglass.analysis import effects, operations, scopes
from torchglass.analysis.names import function_name, qualified
from torchglass.analysis.program import arguments_of
from torchglass.analysis.sites import Site
from torchglass.analysis.syntax import FUNCTIONS, span_of
from torchglass.formats.stacks import Place

_MOST_STEPS = 400
_ON_NUMBERS = ("int", "float", "bool", "abs", "round", "min", "max", "sum", "len", "list", "tuple", "sorted", "pow")
_TAKING_SIZES = (
    *("view", "reshape", "expand", "repeat", "narrow", "split", "topk", "pad", "interpolate"),
    *("zeros", "ones", "empty", "full", "arange", "linspace", "rand", "randn", "new_zeros", "new_ones", "new_full"),
)


class Role(enum.Enum):
    """What a Python value is used for."""

    TEST = enum.auto()
    LOOP_BOUND = enum.auto()
    SIZE = enum.auto()
    """A size or an index."""
    ARITHMETIC = enum.auto()
    KEPT = enum.auto()
    """It is stored, logged, or returned from compiled code, and nothing is computed from it there."""
    ARGUMENT = enum.auto()
    """It goes where it cannot be followed."""


class Use(NamedTuple):
    role: Role
    site: Site
    node: ast.AST
    """The expression or statement that uses the value."""

    @property
    def place(self) -> Place:
        assert self.site.place
        return self.site.place


_Step = tuple[Site, ast.expr]


def of(site: Site, *values: ast.expr) -> list[Use]:
    """List what becomes of values that are computed in the site's function: first in its file, by line."""
    pending: list[tuple[Site, ast.expr, int | None]] = [(site, value, None) for value in values] if site.module else []
    found, seen = [], {each[1:] for each in pending}
    packed: set[ast.AST] = set()  # Containers that hold the value. Their length does not depend on it.
    for there, value, position in pending:
        user = there.parents.get(value)
        if isinstance(user, ast.Call) and function_name(user) in ("isinstance", *(["len"] if value in packed else [])):
            continue
        for outcome in _follow(there, value, position):
            if isinstance(outcome, Use):
                found.append(outcome)
                continue
            if value in packed or isinstance(outcome[1], ast.Tuple | ast.List):
                packed.add(outcome[1])
            inside = position if isinstance(user, ast.Return) else _position(value, outcome[1])
            if (outcome[1], inside) not in seen and len(seen) < _MOST_STEPS:
                seen.add((outcome[1], inside))
                pending.append((*outcome, inside))
    return sorted(found, key=lambda use: (use.site.module is not site.module, use.place.line))


def _position(item: ast.expr, container: ast.expr) -> int | None:
    items = _items(container)
    return items.index(item) if item in items else None


def _items(node: ast.expr) -> list[ast.expr]:
    """List those of a tuple in which each has a fixed position."""
    is_fixed = isinstance(node, ast.Tuple) and not any(isinstance(each, ast.Starred) for each in node.elts)
    return node.elts if is_fixed and isinstance(node, ast.Tuple) else []


def _follow(site: Site, value: ast.expr, position: int | None) -> Iterator[Use | _Step]:
    """With a position, the expression is a tuple that has the value there."""
    assert site.module
    user = site.parents.get(value)
    user = site.parents.get(user) if isinstance(user, ast.keyword) else user
    if user is None or (isinstance(user, ast.Compare) and isinstance(user.ops[0], ast.Is | ast.IsNot)):
        return  # `n is None` does not depend on which number `n` is.
    role = _role(site, value, user)
    if isinstance(user, ast.Return) and (callers := _callers(site, user)):
        yield from callers
    elif (
        role is Role.ARGUMENT
        and isinstance(user, ast.Call)
        and (inside := _as_parameter(site, user, value)) is not None
    ):
        yield from inside
    elif role:
        yield Use(role, site.at(value), user)
        if role is Role.ARITHMETIC and isinstance(user, ast.expr):
            yield from _stays_a_number(site, user)
    elif isinstance(user, ast.Assign | ast.AugAssign | ast.AnnAssign | ast.NamedExpr):
        targets = user.targets if isinstance(user, ast.Assign) else [user.target]
        if position is not None:
            targets = [part for each in targets for part in _items(each)[position : position + 1] or [each]]
        for name in scopes.assigned_in(*targets):
            yield from ((site, read) for read in reads_after(site.at(user), name))
    if role is None and isinstance(user, ast.expr):
        yield site, user


def _stays_a_number(site: Site, result: ast.expr) -> Iterator[_Step]:
    """Go on where arithmetic is at once compared or used as a size, as in `if count / total > 0.5`."""
    if isinstance(site.parents.get(result), ast.Compare | ast.Slice | ast.If | ast.While):
        yield site, result


def reads_after(site: Site, name: str) -> list[ast.expr]:
    """List the reads of a variable that can find what the statement assigns to it."""
    assert site.statement
    again = next(
        (each for each in site.statements_after if scopes.always_binds([each], name) and scopes.bindings(name, each)),
        None,
    )
    start, end = span_of(site.statement)[2:], span_of(again)[2:] if again else (10**9, 0)
    start = span_of(site.node)[2:] if isinstance(site.node, ast.NamedExpr) else start
    scope = site.function or (site.module.tree if site.module else site.statement)
    names = (node for node in ast.walk(scope) if isinstance(node, ast.Name) and node.id == name)
    reads = (node for node in names if isinstance(node.ctx, ast.Load))
    return [each for each in reads if start <= span_of(each)[:2] < end or (site.is_in_a_loop and again is None)]


def _callers(site: Site, statement: ast.Return) -> list[_Step]:
    assert site.module
    function = site.module.function_around(statement)
    if function is None or site.program.is_compiled(site.module, function):
        return []
    calls = (each for each in site.program.callers(function) if each[0].function_around(each[1]))
    return [(site.program.site_of(module, call), call) for module, call in calls]


def _as_parameter(site: Site, call: ast.Call, value: ast.expr) -> list[_Step] | None:
    """List the reads of the parameter that gets the value, or return None if the function is not known."""
    assert site.module
    if (called := site.program.definition(site.module, call)) is None or not isinstance(called.statement, FUNCTIONS):
        return None
    name = next((name for name, given in arguments_of(call, called).items() if given is value), None)
    return None if name is None else [(called, read) for read in called.reads(name) if isinstance(read, ast.Name)]


def _role(site: Site, value: ast.expr, user: ast.AST) -> Role | None:
    """Say what `user` does with a value, or return None if it only passes it on."""
    match user:
        case ast.If(test) | ast.While(test) | ast.IfExp(test) | ast.Assert(test) if test is value:
            return Role.TEST
        case ast.comprehension(_, _, tests) if value in tests:
            return Role.TEST
        case ast.For() | ast.comprehension():
            return Role.LOOP_BOUND
        case ast.Slice() | ast.Subscript() if getattr(user, "value", None) is not value:
            return Role.SIZE
        case ast.BinOp(left, _, right) if not isinstance(right if left is value else left, ast.Constant):
            return Role.KEPT if _is_only_stored(site, user) else Role.ARITHMETIC
        case ast.Call(function) if function is not value:
            return _role_in_call(site, user)
        case ast.Assign([ast.Attribute() | ast.Subscript()]) | ast.AugAssign(ast.Attribute() | ast.Subscript()):
            return Role.KEPT
        case ast.Return() | ast.FormattedValue() | ast.Dict():
            return Role.KEPT
    return None


def _is_only_stored(site: Site, node: ast.AST) -> bool:
    """Find a running total, such as `self.total += loss.item() * count`."""
    while isinstance(node, ast.BinOp):
        node = site.parents[node]
    return isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Attribute)


def _role_in_call(site: Site, call: ast.Call) -> Role | None:
    origin, name = qualified(call.func), function_name(call)
    if origin.startswith("math.") or (origin.startswith("builtins.") and name in _ON_NUMBERS):
        return None
    if origin == "builtins.range":
        return Role.LOOP_BOUND
    if site.module and site.program.definition(site.module, call):
        return Role.ARGUMENT
    is_stored = name in operations.MUTATORS and not operations.is_of_a_module(call)
    if is_stored or effects.logs(site, call) or effects.looks_like_logging(call):
        return Role.KEPT
    return Role.SIZE if name in _TAKING_SIZES else Role.ARGUMENT
