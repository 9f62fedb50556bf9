"""Knows code that works on what a mask or a list of indices selects, and when that work changes nothing."""

from __future__ import annotations

import ast

from torchglass.analysis import NotApplicable, conditions, effects, operations, scopes
from torchglass.analysis.names import bound_by, fact_of, function_name, qualified
from torchglass.analysis.operations import operands, operation
from torchglass.analysis.sites import Site
from torchglass.analysis.syntax import calls_in, names_in

_MAKING_NEW_ROWS = ("size", "numel", "dim", "len", "new_zeros", "new_ones", "new_empty", "new_full")


def tested(site: Site, test: ast.expr, holds_if_empty: bool) -> str | None:
    """Return the selection for which a test holds exactly if it is empty, or exactly if it is not."""
    match test:
        case ast.UnaryOp(ast.Not(), inner):
            return tested(site, inner, not holds_if_empty)
        case ast.Compare(amount, [ast.Eq() | ast.NotEq() | ast.Gt() as operator], [ast.Constant(0)]):
            return _measured(site, amount) if isinstance(operator, ast.Eq) == holds_if_empty else None
    return None if holds_if_empty else _measured(site, test)


def _measured(site: Site, amount: ast.expr) -> str | None:
    """Return the selection whose size this is. `rows.sum()` is also zero for the index 0, so that needs a mask."""
    if isinstance(amount, ast.Subscript) and isinstance(shape := amount.value, ast.Attribute) and shape.attr == "shape":
        return shape.value.id if isinstance(shape.value, ast.Name) else None
    if not (isinstance(amount, ast.Call) and (name := operation(amount)) and (given := operands(amount))):
        return None
    if name in ("item", "bool"):
        return _measured(site, given[0])
    if not isinstance(selection := given[0], ast.Name) or site.function is None:
        return None
    if name == "len":  # An empty tuple as an index selects everything.
        makers = (each.value for each in _assignments(site) if scopes.bindings(selection.id, *each.targets))
        is_index = [any(map(tested_by_nonzero, calls_in(each))) for each in makers]
        return selection.id if is_index and all(is_index) else None
    is_counted = name in ("sum", "any", "count_nonzero") and operations.is_whole_reduction(amount)
    return selection.id if name in ("numel", "size") or (is_counted and is_a_mask(site, selection)) else None


def is_a_mask(site: Site, node: ast.expr) -> bool:
    """Say whether a tensor is boolean by the source, or was so when Dynamo traced it."""
    return conditions.is_boolean(node, site.function) or bool((seen := fact_of(node)) and seen.dtype == "bool")


def _assignments(site: Site) -> list[ast.Assign]:
    return [node for node in ast.walk(site.function or ast.Pass()) if isinstance(node, ast.Assign)]


def of_equal_length(site: Site, name: str) -> set[str]:
    """Add the variables that one `torch.where` fills together with this one."""
    function = scopes.function_of(site)
    for each in _assignments(site):
        if (
            scopes.bindings(name, *each.targets)
            and indices_of(each.value)
            and len(scopes.bindings(name, function)) == 1
        ):
            return {other for other in names_in(*each.targets) if len(scopes.bindings(other, function)) == 1}
    return {name}


def tested_by_nonzero(node: ast.expr) -> ast.expr | None:
    """Return the `x` of `x.nonzero()` or `torch.where(x)`."""
    is_listing = isinstance(node, ast.Call) and operation(node) in ("nonzero", "where") and len(operands(node)) == 1
    return operands(node)[0] if is_listing and isinstance(node, ast.Call) else None


def indices_of(node: ast.expr) -> ast.expr | None:
    """Return the `x` of a call that gives a tuple of indices: `torch.where(x)` or `x.nonzero(as_tuple=True)`."""
    is_tuple = isinstance(node, ast.Call) and (
        function_name(node) == "where" or list(map(ast.unparse, node.keywords)) == ["as_tuple=True"]
    )
    return tested_by_nonzero(node) if is_tuple else None


def used_outside(site: Site, work: list[ast.stmt]) -> set[str | None]:
    function, inside = scopes.function_of(site), {node for statement in work for node in ast.walk(statement)}
    outside = (node for node in ast.walk(function) if node not in inside)
    names = {node.id if isinstance(node, ast.Name) else bound_by(node) for node in outside}
    return names | scopes.declared_outside(function)


def require_idle(site: Site, work: list[ast.stmt], selection: set[str], within: list[ast.stmt] | None = None) -> None:
    """Show that the work changes nothing for an empty selection.

    All that it writes must be indexed by the selection, and all that it calls must get rows that the selection picked.
    """
    if any(function_name(call) in operations.NEED_AN_ELEMENT for call in calls_in(*work)):
        raise NotApplicable("the work has a reduction that needs an element")
    dead = {name for name in scopes.assigned_in(*work) if not within and scopes.is_dead_after(site, work, name)}
    kept, empty = (used_outside(site, within or work) - dead) | selection, set[str]()
    for statement in work:
        is_idle, computed = _writes_nothing(statement, selection, kept)
        calls = effects.unknown_calls(*computed)
        if not (
            is_idle and effects.is_movable(statement) and all(_is_idle(site, call, selection, empty) for call in calls)
        ):
            raise NotApplicable(f"line {statement.lineno} may have an effect even for an empty selection")
        if isinstance(statement, ast.Assign) and not isinstance(statement.targets[0], ast.Subscript):
            names = names_in(*statement.targets)
            empty = empty | names if _has_no_rows(statement.value, selection, empty) else empty - names


def _writes_nothing(statement: ast.stmt, selection: set[str], kept: set[str | None]) -> tuple[bool, list[ast.expr]]:
    """Also return what the statement computes."""
    match statement:
        case ast.Assign([ast.Subscript(_, index) as store], value) | ast.AugAssign(
            ast.Subscript(_, index) as store, _, value
        ):
            return selects(index, selection), [store, value]
        case ast.Expr(ast.Call(ast.Attribute(owner, "index_add_" | "index_copy_"), [_, index, value])):
            return selects(index, selection), [owner, index, value]
        case ast.Expr(ast.Call(ast.Attribute(owner, "index_put_" | "masked_fill_"), [index, value, *_])):
            return selects(index, selection), [owner, index, value]
        case ast.Assign([ast.Name() | ast.Tuple() as store], value):
            is_plain = all(isinstance(each, ast.Name) for each in getattr(store, "elts", ()))
            return is_plain and not names_in(store) & kept, [value]
    return False, []


def selects(index: ast.expr, selection: set[str]) -> bool:
    parts = index.elts if isinstance(index, ast.Tuple) else [index]
    return any(isinstance(each, ast.Name) and each.id in selection for each in parts)


def _is_idle(site: Site, call: ast.Call, selection: set[str], empty: set[str]) -> bool:
    """Say whether an unknown call has nothing to work on. One such as `torch.randn(4)` moves the random stream."""
    if operations.writes(call) or effects.looks_like_logging(call) or effects.logs(site, call):
        return False
    if effects.Effect.STORES in effects.of(site, call):
        return False
    return qualified(call.func) == "builtins.getattr" or _has_no_rows(call, selection, empty)


def _has_no_rows(node: ast.expr, selection: set[str], empty: set[str]) -> bool:
    match node:
        case ast.Name(name):
            return name in empty
        case ast.Subscript(owner, index):
            return selects(index, selection) or _has_no_rows(owner, selection, empty)
        case ast.BinOp(left, _, right):
            parts = [left, right]
        case ast.Call(function, arguments) if function_name(node) not in (*operations.REDUCTIONS, *_MAKING_NEW_ROWS):
            parts = [*arguments[:1], *([function.value] if isinstance(function, ast.Attribute) else [])]
        case _:
            parts = []
    return any(_has_no_rows(each, selection, empty) for each in parts)


def uniform_mask(site: Site, test: ast.expr, holds: bool) -> tuple[ast.expr, bool] | None:
    """Return a mask and the value that all its elements have where a test holds, or where it does not."""
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        return uniform_mask(site, test.operand, not holds)
    if not (isinstance(test, ast.Call) and operations.is_whole_reduction(test)):
        return None
    mask, is_uniform = operands(test)[0], operation(test) == ("all" if holds else "any")
    return (mask, holds) if is_uniform and is_a_mask(site, mask) and not effects.of(site, mask) else None


def with_uniform_mask(node: ast.expr, mask: ast.expr, value: bool) -> ast.expr:
    """Return what an expression comes to if all elements of a mask have one value. What drops out has no gradient."""

    def known(each: ast.expr) -> bool | None:
        if isinstance(each, ast.UnaryOp) and isinstance(each.op, ast.Invert):
            return None if (inner := known(each.operand)) is None else not inner
        return value if ast.dump(each) == ast.dump(mask) else None

    if not isinstance(node, ast.Call) or node.keywords or len(given := operands(node)) != 3:
        return node
    if operation(node) == "masked_fill":
        chooser, if_true, if_false = given[1], given[2], given[0]
    elif operation(node) == "where":
        chooser, if_true, if_false = given if operations.is_of_a_module(node) else (given[1], given[0], given[2])
    else:
        return node
    taken, dropped = (if_true, if_false) if known(chooser) else (if_false, if_true)
    is_made = operation(dropped) in operations.FACTORIES and conditions.can_always_run(dropped)
    is_inert = is_made or operations.is_constant(dropped)
    return with_uniform_mask(taken, mask, value) if known(chooser) is not None and is_inert else node
