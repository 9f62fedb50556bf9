"""Rewrites a branch on a tensor as `torch.where` or `torch.cond`.

`torch.where` computes every side, and sends a zero gradient through those not taken, where zero times an infinite
slope is NaN. So it serves only sides that are linear in the same values. `torch.cond` runs one side, and Dynamo refuses
it if either has a side effect.
"""

from __future__ import annotations

import ast
import itertools
from collections.abc import Iterator

from torchglass.diagnosis.sites import Site
from torchglass.diagnosis.syntax import last_name
from torchglass.fixing import conditions, effects, paths
from torchglass.fixing.edits import Edit, NotApplicable, Replace
from torchglass.fixing.paths import RESULT, End, Fork
from torchglass.fixing.target import Target, anchor, edit_at

_VIEWS = (
    "view",
    "reshape",
    "flatten",
    "transpose",
    "permute",
    "squeeze",
    "unsqueeze",
    "detach",
    "to",
    "float",
    "double",
)


def to_selection(target: Target) -> Iterator[Edit]:
    site = target.site
    if site.function is None or not (statements := _branch(site)):
        return
    fork = paths.follow(statements)
    ends = list(paths.ends(fork))
    returns = RESULT in ends[0].values
    if any((RESULT in end.values) != returns for end in ends):
        raise NotApplicable("only some of its paths return")
    names = [RESULT] if returns else _live(site, statements, ends)
    sides = [_outputs(end, names) for end in ends]
    _check_results_stay(target, statements, ends, sides)

    columns = list(zip(*sides, strict=True))
    is_linear = all(map(_is_linear, itertools.chain(*sides))) and all(map(_have_one_shape, columns))
    is_where = is_linear and all(conditions.can_always_run(test) for end in ends for test in end.tests[1:])
    if is_where and len(columns) > 1 and effects.unknown_calls(fork.test):
        is_where = False  # Each `where` would evaluate the condition.
    if is_where:
        value = ", ".join(_where(fork, names, index, is_first=True) for index in range(len(columns)))
    else:
        value = _cond(fork, names, is_first=True)
    text = f"return {value}" if returns else f"{', '.join(names)} = {value}"
    caveats = {
        "a path that passed a tensor on now passes a copy": any(map(_may_alias, itertools.chain(*sides))),
        "an integer tensor would come out as a float on every path": is_where and any(map(_floats_differ, columns)),
        "every side is traced, so sides that differ in dtype or do not fit an input's shape raise": not is_where,
    }
    yield edit_at(
        site,
        f"choose with torch.{'where' if is_where else 'cond'}",
        Replace(anchor(site), text, len(statements) - 1),
        caveat=", and ".join(caveat for caveat, applies in caveats.items() if applies),
        selections=(text,) if is_where else (),
    )


def _branch(site: Site) -> list[ast.stmt]:
    """Return the `if` and, where it returns early, the rest of its block."""
    match statement := site.statement:
        case ast.Assign(_, ast.IfExp(test, then, otherwise)) | ast.Return(ast.IfExp(test, then, otherwise)):
            arms = (type(statement)(**{**vars(statement), "value": value}) for value in (then, otherwise))
            return [ast.copy_location(ast.If(test, [next(arms)], [next(arms)]), statement)]
        case ast.If() if any(isinstance(node, ast.Return) for node in ast.walk(statement)):
            blocks = (getattr(site.path[-2], name, []) for name in ("body", "orelse", "finalbody"))
            block: list[ast.stmt] = next((block for block in blocks if statement in block), [statement])
            return block[block.index(statement) :]
        case ast.If():
            return [statement]
    return []


def _live(site: Site, statements: list[ast.stmt], ends: list[End]) -> list[str]:
    """List the variables that the branch assigns and that are read again."""
    assert site.function and site.statement
    inside = {*ast.walk(site.statement)}
    outside = [node for node in ast.walk(site.function) if node not in inside]
    assigned = list(dict.fromkeys(name for end in ends for name in end.values))
    if any(isinstance(node, ast.Global | ast.Nonlocal) and {*node.names} & {*assigned} for node in outside):
        raise NotApplicable("it assigns a variable outside its function")
    read = {node.id for node in outside if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Store)}
    read |= effects.names_in(*(node.target for node in outside if isinstance(node, ast.AugAssign)))
    if any(isinstance(each, ast.For | ast.While) for each in site.path):
        read |= effects.names_in(*(value for end in ends for value in (*end.values.values(), *end.tests)))
    if not (names := [name for name in assigned if name in read]):
        raise NotApplicable("it computes nothing that is used")
    if unbound := [name for name in names if not all(name in end.values for end in ends) and not _is_bound(site, name)]:
        raise NotApplicable(f"{unbound[0]} may have no value on one path")
    return names


def _is_bound(site: Site, name: str) -> bool:
    assert site.function and site.statement
    path = site.path[site.path.index(site.function) :]
    blocks = (
        (getattr(outer, field, []), inner) for outer, inner in itertools.pairwise(path) for field in ("body", "orelse")
    )
    earlier = [each for block, inner in blocks if inner in block for each in block[: block.index(inner)]]
    targets = [target for each in earlier if isinstance(each, ast.Assign) for target in each.targets]
    targets += [each.target for each in path if isinstance(each, ast.For)]
    stored = (node for target in targets for node in ast.walk(target) if isinstance(node, ast.Name))
    parameters = (node.arg for node in ast.walk(site.function.args) if isinstance(node, ast.arg))
    return name in {*parameters, *(node.id for node in stored if isinstance(node.ctx, ast.Store))}


def _outputs(end: End, names: list[str]) -> list[ast.expr]:
    values = [end.values.get(name, ast.Name(name, ast.Load())) for name in names]
    is_several = names == [RESULT] and isinstance(values[0], ast.Tuple) and len(values[0].elts) > 1
    return list(values[0].elts) if is_several and isinstance(values[0], ast.Tuple) else values


def _check_results_stay(
    target: Target, statements: list[ast.stmt], ends: list[End], sides: list[list[ast.expr]]
) -> None:
    site = target.site
    assert site.function
    if len({len(side) for side in sides}) > 1 or not all(map(effects.values_in, itertools.chain(*sides))):
        raise NotApplicable("its sides are not tensors alike")
    if any(isinstance(each, ast.Try) for each in site.path):
        raise NotApplicable("it is in a `try` block, which may depend on what a side raises")
    for end, side in zip(ends, sides, strict=True):
        if list(map(_span, effects.unknown_calls(*end.tests, *side))) != list(map(_span, end.calls)):
            raise NotApplicable("a call in it would be dropped, repeated or moved")
    in_loop = any(isinstance(each, ast.For | ast.While) for each in site.path)
    nodes = (node for node in ast.walk(site.function) if isinstance(node, ast.stmt | ast.expr))
    later = [node for node in nodes if in_loop or node.lineno > (statements[-1].end_lineno or 0)]
    returns = RESULT in ends[0].values
    if any(map(_may_alias, itertools.chain(*sides))) and not returns and any(map(effects.writes, later)):
        raise NotApplicable("a later write in place could reach a tensor that one side passes on")
    for column in zip(*sides, strict=True):
        used = [effects.values_in(value) for value in column]
        if (lonely := set.union(*used) - set.intersection(*used)) and target.may_train:
            raise NotApplicable(f"only one side uses {min(lonely)}, which would get a zero gradient in place of none")


def _span(node: ast.expr) -> tuple[int | None, ...]:
    return node.lineno, node.col_offset, node.end_lineno, node.end_col_offset


def _number(node: ast.expr) -> float | None:
    try:
        value = ast.literal_eval(node)
    except (ValueError, TypeError):
        return None
    return value if type(value) in (int, float) and abs(value) < 60000 else None  # Finite in every dtype.


def _is_linear(node: ast.expr) -> bool:
    match node:
        case ast.Name() | ast.Attribute(ast.Name("self")):
            return True
        case ast.UnaryOp(ast.USub(), inner):
            return _is_linear(inner)
        case ast.BinOp(left, ast.Add() | ast.Sub(), right):
            return all(_number(each) is not None or _is_linear(each) for each in (left, right))
        case ast.BinOp(left, ast.Mult(), right):
            return any(_number(a) is not None and _is_linear(b) for a, b in ((left, right), (right, left)))
        case ast.BinOp(left, ast.Div(), right):
            return bool(_number(right)) and _is_linear(left)
    return False


def _have_one_shape(column: tuple[ast.expr, ...]) -> bool:
    return len({frozenset(effects.values_in(value)) for value in column}) == 1


def _floats_differ(column: tuple[ast.expr, ...]) -> bool:
    def makes_float(node: ast.AST) -> bool:
        return isinstance(node, ast.Div) or (isinstance(node, ast.Constant) and isinstance(node.value, float))

    return len({any(map(makes_float, ast.walk(value))) for value in column}) > 1


def _may_alias(node: ast.expr) -> bool:
    is_view = isinstance(node, ast.Call) and last_name(node.func) in _VIEWS
    return is_view or isinstance(node, ast.Name | ast.Attribute | ast.Subscript)


def _where(path: Fork | End, names: list[str], index: int, is_first: bool = False) -> str:
    if isinstance(path, End):
        return ast.unparse(_outputs(path, names)[index])
    then, otherwise = (_where(side, names, index) for side in (path.then, path.otherwise))
    if not (is_first or conditions.is_about_a_tensor(path.test)):
        raise NotApplicable("a test inside it may be of a Python value or of a tensor")
    return f"torch.where({ast.unparse(conditions.as_tensor(path.test))}, {then}, {otherwise})"


def _cond(path: Fork | End, names: list[str], is_first: bool = False) -> str:
    if isinstance(path, End):
        values = [conditions.method(each, "clone") if _may_alias(each) else each for each in _outputs(path, names)]
        return ast.unparse(values[0] if len(values) == 1 else ast.Tuple(values, ast.Load()))
    then, otherwise = (_cond(side, names) for side in (path.then, path.otherwise))
    if not (is_first or conditions.is_about_a_tensor(path.test)):
        return f"({then} if {ast.unparse(path.test)} else {otherwise})"
    return f"torch.cond({ast.unparse(conditions.as_tensor(path.test))}, lambda: {then}, lambda: {otherwise})"
