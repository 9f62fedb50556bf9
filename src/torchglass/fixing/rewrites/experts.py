"""Has a loop over experts also visit those that got no token, where it would have skipped them."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from torchglass.diagnosis.rules.empty_skip import NEED_AN_ELEMENT, skipped_work
from torchglass.diagnosis.syntax import last_name
from torchglass.fixing import effects
from torchglass.fixing.edits import Change, Edit, NotApplicable, Remove, Replace, Unguard
from torchglass.fixing.target import Target, anchor, edit_at

_CAVEAT = "an expert is now also called with no rows, which its hooks see, and which raises if it cannot take that"
_COUNTS = re.compile(r"(\w+)\.(?:sum|any)\((?:dim=)?(?:-?1|\((?:-1, -2|-2, -1|1, 2)\))\)(?: > 0)?")
"""A count over every dimension of a mask but the first."""
_SCATTERS = ("index_add_", "index_copy_", "index_put_")


def always_work(target: Target) -> Iterator[Edit]:
    site = target.site
    if not (work := skipped_work(site)) or not isinstance(statement := site.statement, ast.If):
        return
    selection = effects.names_in(statement.test) - {"len", "torch"}
    if work is not statement.body and len(statement.body) > 1:
        return
    _check_idle(target, work, selection)
    change: Change = Unguard(anchor(site)) if work is statement.body else Remove(anchor(site))
    yield edit_at(site, "do the work for an empty selection too", change, caveat=_CAVEAT)


def visit_all(target: Target) -> Iterator[Edit]:
    """Rewrite `hit = (mask.sum(...) > 0).nonzero(...).tolist()`, where the next statement loops over `hit`."""
    site = target.site
    block = getattr(site.path[-2], "body", []) if len(site.path) > 1 else []
    following = block[block.index(site.statement) :][:2] if site.statement in block else []
    match following:
        case [ast.Assign([ast.Name(name)], value), ast.For(ast.Name(index), ast.Name(over), work, [])] if over == name:
            counts = _tested_by_nonzero(value)
        case _:
            return
    if counts is None or len(site.reads(name)) > 1:
        return
    if not (found := _COUNTS.fullmatch(ast.unparse(counts))):
        return
    mask = found[1]
    picks = (
        statement
        for statement in work
        if isinstance(statement, ast.Assign) and _is_selection(statement.value, f"{mask}[{index}]")
    )
    if pick := next(picks, None):
        _check_idle(target, work, effects.names_in(*pick.targets))
        change = Replace(anchor(site, value), f"range(len({mask}))")
        yield edit_at(site, "visit every expert", change, caveat=_CAVEAT)


def _tested_by_nonzero(node: ast.expr) -> ast.expr | None:
    match node:
        case ast.Call(ast.Attribute(ast.Name("torch"), "nonzero" | "where"), [tested]):
            return tested
        case ast.Call(ast.Attribute(tested, "nonzero")):
            return tested
        case ast.Call(ast.Attribute(inner, "tolist" | "flatten")) | ast.Subscript(inner, ast.Constant(0)):
            return _tested_by_nonzero(inner)
    return None


def _is_selection(node: ast.expr, mask: str) -> bool:
    return (tested := _tested_by_nonzero(node)) is not None and ast.unparse(tested) == mask


def _check_idle(target: Target, work: list[ast.stmt], selection: set[str]) -> None:
    """Show that the work changes nothing for an empty selection: all that it writes is indexed by the selection."""
    assert target.site.function
    if target.may_train and any(not effects.writes(call) for call in effects.unknown_calls(*work)):
        raise NotApplicable(
            "an idle expert would get a zero gradient in place of none, and an optimizer would then move it"
        )
    inside = {node for statement in work for node in ast.walk(statement)}
    if any(isinstance(node, ast.Call) and last_name(node.func) in NEED_AN_ELEMENT for node in inside):
        raise NotApplicable("the work has a reduction that needs an element")
    outside = effects.names_in(
        *(node for node in target.site.parents if isinstance(node, ast.Name) and node not in inside)
    )
    for statement in work:
        match statement:
            case ast.Assign([ast.Subscript(_, index)], value) | ast.AugAssign(ast.Subscript(_, index), _, value):
                is_idle, computed = bool(effects.names_in(index) & selection), [value]
            case ast.Expr(ast.Call(ast.Attribute(_, name), [*arguments, value])) if name in _SCATTERS:
                is_idle, computed = bool(effects.names_in(*arguments) & selection), [value]
            case ast.Assign(targets, value) if all(isinstance(each, ast.Name | ast.Tuple) for each in targets):
                is_idle, computed = not effects.names_in(*targets) & outside, [value]
            case _:
                is_idle, computed = False, []
        calls = (call for each in computed for call in effects.calls_in(each))
        if not is_idle or any(effects.writes(call) or effects.is_log(call) for call in calls):
            raise NotApplicable(f"line {statement.lineno} may have an effect even for an empty selection")
