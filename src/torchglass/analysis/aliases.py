"""Says which variables of a function may hold the same tensor, or views of one."""

from __future__ import annotations

import ast

from torchglass.analysis import operations, scopes
from torchglass.analysis.sites import Site
from torchglass.analysis.syntax import names_in


def is_used_up(site: Site, value: ast.expr) -> bool:
    """Say whether an expression is only computed with, so that nothing keeps its tensor or writes to it."""
    match user := site.parents[value]:
        case ast.BinOp(ast.List() | ast.Tuple()) | ast.BinOp(_, _, ast.List() | ast.Tuple()):
            return False
        case ast.BinOp() | ast.Compare() | ast.UnaryOp(ast.USub() | ast.Invert() | ast.Not()):
            return True
        case ast.Attribute(_, name) if name in operations.PROPERTIES:
            return True
        case ast.Subscript(owner, _, context):
            return owner is not value or (isinstance(context, ast.Load) and is_used_up(site, user))
        case ast.List() | ast.Tuple() | ast.keyword() | ast.Attribute():
            return _is_an_operand(site, user)
        case ast.Call():
            return _is_an_operand(site, value)
    return False


def _is_an_operand(site: Site, part: ast.AST) -> bool:
    match user := site.parents[part]:
        case ast.Call() if name := operations.operation(user):
            return name not in (*operations.VIEWS, "einsum", "meshgrid") or is_used_up(site, user)
        case ast.Subscript(owner):
            return owner is not part
    return False


def is_unshared(site: Site, name: str) -> bool:
    """Say whether a variable holds a tensor that its function made, and that nothing else has got by this statement."""
    function, statement = scopes.function_of(site), site.statement
    assert statement
    values = scopes.values_of(name, function)
    if not values or not all(map(_is_a_new_tensor, values)):
        return False
    if name in scopes.captured(function) | scopes.declared_outside(function):
        return False
    end = statement.end_lineno or 0
    reads = (each for each in site.reads(name) if site.is_in_a_loop or each.lineno <= end)
    return all(is_used_up(site, each) or _is_only_written(site, each) for each in reads)


def _is_a_new_tensor(value: ast.expr) -> bool:
    return bool(operations.operation(value)) and not operations.may_alias(value)


def _is_only_written(site: Site, read: ast.expr) -> bool:
    """Find `x[i] = ...`, and a statement such as `x.copy_(y)`, whose result is dropped."""
    match user := site.parents[read]:
        case ast.Subscript(_, _, ast.Store()):
            return True
        case ast.Attribute() if isinstance(call := site.parents[user], ast.Call) and operations.writes(call):
            return isinstance(site.parents[call], ast.Expr)
    return False


def sharing_memory(site: Site, names: set[str]) -> list[str]:
    """List those of the variables that the function makes as views of another of them, or of one tensor."""
    function = scopes.function_of(site)
    viewed: dict[str, set[object]] = {name: {name} for name in scopes.assigned_in(function) | names}
    assignments = (node for node in ast.walk(function) if isinstance(node, ast.Assign))
    earlier = (each for each in assignments if site.statement and each.lineno < site.statement.lineno)
    for each in sorted(earlier, key=lambda node: node.lineno):
        for target, value in _paired(each.targets[0], each.value):
            bases = viewed.get(_base(value), set()) if operations.may_alias(value) else set()
            for name in names_in(target):
                viewed[name] = {(name, each), *bases, *([value] if isinstance(target, ast.Tuple) else [])}
    return sorted(name for name in names if any(viewed[name] & viewed[other] for other in names - {name}))


def _paired(target: ast.expr, value: ast.expr) -> list[tuple[ast.expr, ast.expr]]:
    match target, value:
        case ast.Tuple(targets), ast.Tuple(values) if len(targets) == len(values):
            return list(zip(targets, values, strict=True))
    return [(target, value)] if isinstance(target, ast.Name | ast.Tuple) else []


def _base(view: ast.expr) -> str:
    match view:
        case ast.Subscript(owner) | ast.Attribute(owner, "T" | "mT" | "data"):
            return _base(owner)
        case ast.Call() if operations.operands(view):
            return _base(operations.operands(view)[0])
    return view.id if isinstance(view, ast.Name) else ""
