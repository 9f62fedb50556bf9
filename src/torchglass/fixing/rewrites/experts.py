"""Has a loop over experts also visit those that got no token, where it would have skipped them."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from torchglass.diagnosis.rules.empty_skip import NEED_AN_ELEMENT, skipped_work
from torchglass.diagnosis.sites import Site
from torchglass.diagnosis.syntax import last_name
from torchglass.fixing import conditions, effects, scopes
from torchglass.fixing.edits import Anchor, Change, Edit, NotApplicable, Remove, Replace, Unguard
from torchglass.fixing.target import Target, edit_at

_CAVEATS = (
    "an expert is now also called with no rows, which its hooks see, and which raises if it cannot take that",
    "if you train it later, an idle expert gets a zero gradient in place of none",
)
_LAST_DIMENSIONS = {"-1": 1, "1": 1, "(-1, -2)": 2, "(-2, -1)": 2, "(1, 2)": 2}
_MAKING_NEW_ROWS = ("size", "numel", "dim", "len", "new_zeros", "new_ones", "new_empty", "new_full")
_KEEPING_VALUES = ("permute", "transpose", "reshape", "view", "flatten", "contiguous", "long", "int", "float")


def always_work(target: Target) -> Iterator[Edit]:
    site = target.site
    if not (work := skipped_work(site)) or not isinstance(statement := site.statement, ast.If):
        return
    if work is not statement.body and len(statement.body) > 1:
        return
    if (selection := _tested_selection(site, statement.test, work is not statement.body)) is None:
        raise NotApplicable("its test can also hold for a selection that is not empty")
    _check_idle(target, work, _selections_like(site, selection))
    here = Anchor.of(statement)
    change: Change = Unguard(here, Anchor.of(statement.test)) if work is statement.body else Remove(here)
    yield edit_at(site, "do the work for an empty selection too", change, caveats=_CAVEATS)


def _tested_selection(site: Site, test: ast.expr, holds_if_empty: bool) -> str | None:
    """Return the selection for which the test holds exactly if it is empty, or exactly if it is not."""
    match test:
        case ast.UnaryOp(ast.Not(), inner):
            return _tested_selection(site, inner, not holds_if_empty)
        case ast.Compare(amount, [ast.Eq() | ast.NotEq() | ast.Gt() as operator], [ast.Constant(0)]):
            return _measured(site, amount) if isinstance(operator, ast.Eq) == holds_if_empty else None
    return None if holds_if_empty else _measured(site, test)


def _measured(site: Site, amount: ast.expr) -> str | None:
    """Return the selection whose size this is. `rows.sum()` is also zero for the index 0, so that needs a mask."""
    match amount:
        case ast.Call(ast.Attribute(inner, "item")):
            return _measured(site, inner)
        case ast.Call(ast.Attribute(ast.Name(name), "numel" | "size")):
            return name
        case ast.Subscript(ast.Attribute(ast.Name(name), "shape")):
            return name
        case ast.Call(ast.Name("len"), [ast.Name(name)]):  # An empty tuple as an index selects everything.
            makers = (each.value for each in _assignments(site) if scopes.bindings(name, *each.targets))
            is_index = [any(map(_tested_by_nonzero, effects.calls_in(each))) for each in makers]
            return name if is_index and all(is_index) else None
        case ast.Call(ast.Attribute(ast.Name(name), "sum" | "any")):
            value = scopes.only_value(name, scopes.function_of(site))
            return name if value and conditions.is_boolean(value) else None
    return None


def _assignments(site: Site) -> list[ast.Assign]:
    return [node for node in ast.walk(scopes.function_of(site)) if isinstance(node, ast.Assign)]


def _selections_like(site: Site, name: str) -> set[str]:
    """Add the variables that one `torch.where` fills together with this one, since they have the same length."""
    function = scopes.function_of(site)
    for each in _assignments(site):
        names = effects.names_in(*each.targets)
        if (
            scopes.bindings(name, *each.targets)
            and _indices_of(each.value)
            and len(scopes.bindings(name, function)) == 1
        ):
            return {other for other in names if len(scopes.bindings(other, function)) == 1}
    return {name}


def visit_all(target: Target) -> Iterator[Edit]:
    """Rewrite `hit = (mask.sum(...) > 0).nonzero(...).tolist()`, where the next statement loops over `hit`."""
    site = target.site
    match site.statement, scopes.statements_after(site):
        case ast.Assign([ast.Name(name)], value), [ast.For(ast.Name(index), ast.Name(over), work, []) as loop, *_]:
            counts = _listed_by_nonzero(value)
        case _:
            return
    if over != name or counts is None or len(site.reads(name)) > 1 or (counted := _counted(site, counts)) is None:
        return
    mask, dimensions = counted
    pick = next((each for each in work if _picks(each, f"{mask}[{index}]", dimensions)), None)
    if not isinstance(pick, ast.Assign):
        return
    function, inside = scopes.function_of(site), {*ast.walk(loop)}
    is_read_later = any(each not in inside for each in site.reads(index))
    if is_read_later or {name, index} & scopes.declared_outside(function) or scopes.bindings(index, *work):
        raise NotApplicable(f"other code may depend on which values {index} takes")
    if any(mask in effects.names_in(each) for each in work if each is not pick and _is_a_write(each)):
        raise NotApplicable(f"the loop may change {mask}")
    selection = effects.names_in(*pick.targets)
    _check_idle(target, work[: work.index(pick)], set(), within=work)
    _check_idle(target, work[work.index(pick) + 1 :], selection, within=work)
    if selection & _used_outside(site, work):
        raise NotApplicable(f"line {pick.lineno} may have an effect even for an empty selection")
    yield edit_at(site, "visit every expert", Replace(Anchor.of(value), f"range(len({mask}))"), caveats=_CAVEATS)


def _tested_by_nonzero(node: ast.expr) -> ast.expr | None:
    match node:
        case ast.Call(ast.Attribute(ast.Name("torch"), "nonzero" | "where"), [tested]):
            return tested
        case ast.Call(ast.Attribute(tested, "nonzero"), []):
            return tested
    return None


def _indices_of(node: ast.expr) -> ast.expr | None:
    """Return the `x` of a call that gives a tuple of indices: `torch.where(x)` or `x.nonzero(as_tuple=True)`."""
    is_tuple = isinstance(node, ast.Call) and (
        last_name(node.func) == "where" or list(map(ast.unparse, node.keywords)) == ["as_tuple=True"]
    )
    return _tested_by_nonzero(node) if is_tuple else None


def _listed_by_nonzero(node: ast.expr) -> ast.expr | None:
    """Return the vector whose nonzero positions an expression lists, one number for each."""
    match node:
        case ast.Call(ast.Attribute(inner, "tolist")):
            return _listed_by_nonzero(inner)
        case ast.Call(ast.Attribute(inner, "flatten"), [], []):
            return _listed_by_nonzero(inner) or _tested_by_nonzero(inner)
        case ast.Subscript(inner, ast.Constant(0)):
            return _indices_of(inner)
    return None


def _counted(site: Site, counts: ast.expr) -> tuple[str, int] | None:
    """Return the mask, and how many of its last dimensions are counted, if only an empty mask has the count zero."""
    match counts:
        case ast.Compare(inner, [ast.Gt()], [ast.Constant(0)]):
            return _counted(site, inner)
        case ast.Call(ast.Attribute(ast.Name(mask), "sum" | "any" as how), arguments, keywords):
            given = [ast.unparse(each) for each in (*arguments, *(each.value for each in keywords))]
            dimensions = _LAST_DIMENSIONS.get(given[0]) if len(given) == 1 else None
            if dimensions and (how == "any" or _is_never_negative(scopes.only_value(mask, scopes.function_of(site)))):
                return mask, dimensions
    return None


def _is_never_negative(node: ast.expr | None) -> bool:
    match node:
        case ast.Call(function) if last_name(function) == "one_hot":
            return True
        case ast.Call(ast.Attribute(inner, name)) if name in _KEEPING_VALUES:
            return _is_never_negative(inner)
    return node is not None and conditions.is_boolean(node)


def _picks(statement: ast.stmt, mask: str, dimensions: int) -> bool:
    """Find `a, b = torch.where(mask[e])`. The number of its targets shows that the count left one dimension."""
    match statement:
        case ast.Assign([ast.Tuple(names)], value) if all(isinstance(each, ast.Name) for each in names):
            return (
                len(names) == dimensions and (tested := _indices_of(value)) is not None and ast.unparse(tested) == mask
            )
    return False


def _is_a_write(statement: ast.stmt) -> bool:
    return any(map(effects.writes, ast.walk(statement)))


def _used_outside(site: Site, work: list[ast.stmt]) -> set[str | None]:
    function, inside = scopes.function_of(site), {node for statement in work for node in ast.walk(statement)}
    outside = (node for node in ast.walk(function) if node not in inside)
    names = {node.id if isinstance(node, ast.Name) else scopes.bound_by(node) for node in outside}
    return names | scopes.declared_outside(function)


def _check_idle(
    target: Target, work: list[ast.stmt], selection: set[str], within: list[ast.stmt] | None = None
) -> None:
    """Show that the work changes nothing for an empty selection.

    All that it writes must be indexed by the selection, and all that it calls must get rows that the selection picked.
    """
    if target.may_train:
        raise NotApplicable("an idle expert would get a zero gradient in place of none, and an optimizer would move it")
    if any(last_name(call.func) in NEED_AN_ELEMENT for each in work for call in effects.calls_in(each)):
        raise NotApplicable("the work has a reduction that needs an element")
    effects.require_builtins(target.site, *work)
    kept, empty = _used_outside(target.site, within or work) | selection, set[str]()
    for statement in work:
        match statement:
            case ast.Assign([ast.Subscript(_, index) as store], value):
                is_idle, computed = _selects(index, selection), [store, value]
            case ast.AugAssign(ast.Subscript(_, index) as store, _, value):
                is_idle, computed = _selects(index, selection), [store, value]
            case ast.Expr(ast.Call(ast.Attribute(owner, "index_add_" | "index_copy_"), [_, index, value])):
                is_idle, computed = _selects(index, selection), [owner, index, value]
            case ast.Expr(ast.Call(ast.Attribute(owner, "index_put_"), [index, value, *_])):
                is_idle, computed = _selects(index, selection), [owner, index, value]
            case ast.Assign([ast.Name() | ast.Tuple() as store], value):
                is_plain = all(isinstance(each, ast.Name) for each in getattr(store, "elts", ()))
                is_idle, computed = is_plain and not effects.names_in(store) & kept, [value]
            case _:
                is_idle, computed = False, []
        calls = effects.unknown_calls(*computed)
        if not (is_idle and effects.is_movable(statement) and all(_is_idle(call, selection, empty) for call in calls)):
            raise NotApplicable(f"line {statement.lineno} may have an effect even for an empty selection")
        if isinstance(statement, ast.Assign) and not isinstance(statement.targets[0], ast.Subscript):
            names = effects.names_in(*statement.targets)
            empty = empty | names if _has_no_rows(statement.value, selection, empty) else empty - names


def _selects(index: ast.expr, selection: set[str]) -> bool:
    parts = index.elts if isinstance(index, ast.Tuple) else [index]
    return any(isinstance(each, ast.Name) and each.id in selection for each in parts)


def _is_idle(call: ast.Call, selection: set[str], empty: set[str]) -> bool:
    """Say whether an unknown call has nothing to work on. One such as `torch.randn(4)` moves the random stream."""
    if effects.writes(call) or effects.is_log(call):
        return False
    return last_name(call.func) == "getattr" or _has_no_rows(call, selection, empty)


def _has_no_rows(node: ast.expr, selection: set[str], empty: set[str]) -> bool:
    match node:
        case ast.Name(name):
            return name in empty
        case ast.Subscript(owner, index):
            return _selects(index, selection) or _has_no_rows(owner, selection, empty)
        case ast.BinOp(left, _, right):
            parts = [left, right]
        case ast.Call(function, arguments) if last_name(function) not in (*effects.REDUCTIONS, *_MAKING_NEW_ROWS):
            parts = [*arguments[:1], *([function.value] if isinstance(function, ast.Attribute) else [])]
        case _:
            parts = []
    return any(_has_no_rows(each, selection, empty) for each in parts)
