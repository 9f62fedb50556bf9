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
from torchglass.fixing import conditions, effects, paths, scopes
from torchglass.fixing.edits import Anchor, Change, Edit, NotApplicable, Replace
from torchglass.fixing.paths import RESULT, End, Fork
from torchglass.fixing.rewrites import settings
from torchglass.fixing.target import Target, declaration, edit_at

_VIEWS = (
    *("view", "reshape", "flatten", "transpose", "permute", "squeeze", "unsqueeze", "detach", "to", "type"),
    *("float", "double", "int"),
)
_FUNCTIONS = (ast.FunctionDef, ast.Lambda)
_SMALLEST, _LARGEST = 1e-4, 6e4
"""A factor between these and its inverse are finite in float16, so a zero gradient stays zero."""

_COPY = "a path that passed a tensor on now passes a copy"
_WHERE = "every side runs, so one that cannot take an input raises"
_NUMBERS = "a Python number or a NumPy array comes out as a tensor, or raises"
_PROMOTION = "an integer or boolean tensor gets the widest dtype of the sides on every path, such as float32"
_COND = "every side is traced, so sides that differ in dtype or cannot take an input raise"
_GRADIENT = "if you train it later, a value that had no gradient on a path gets a zero gradient"


def to_selection(target: Target) -> Iterator[Edit]:
    site = target.site
    if site.function is None or site.statement is None or not (statements := _branch(site)):
        return
    fork = paths.follow(statements)
    ends = list(paths.ends(fork))
    returns = RESULT in ends[0].values
    if any((RESULT in end.values) != returns for end in ends):
        raise NotApplicable("only some of its paths return")
    _check_variables(site, ends, returns)
    names = [RESULT] if returns else _live(site, ends)
    sides = [_outputs(end, names) for end in ends]
    _check_sides(site, ends, sides)
    columns = list(zip(*sides, strict=True))
    values = [value for end in ends for value in end.evaluated if value not in _written_tests(statements)]
    copies = any(map(_may_alias, itertools.chain(*sides, values)))
    if copies and not returns:
        _check_no_later_write(site, statements)
    captures = any(conditions.needs_its_number(test) for end in ends for test in end.tests)
    is_where = not captures and _suits_where(fork, ends, columns)
    zeroed = {name for column in columns for name in _used_on_one_side(column)}
    zeroed |= set() if is_where else _only_read_inside(ends, sides)
    if target.may_train:
        _check_gradients(zeroed, values)

    if is_where:
        value = ", ".join(_where(fork, names, index, is_first=True) for index in range(len(columns)))
    else:
        value = _cond(fork, names, is_first=True)
    text = f"return {value}" if returns else f"{', '.join(names)} = {value}"
    changes: list[Change] = [Replace(Anchor.of(site.statement, *statements[1:]), text)]
    if captures:
        changes.append(declaration(site, settings.CAPTURE_NUMBERS))
    caveats = (
        _WHERE if is_where else _COND,
        _NUMBERS,
        _PROMOTION if is_where and not all(map(_have_one_dtype, columns)) else "",
        _COPY if copies else "",
        _GRADIENT if zeroed else "",
        settings.caveat_of(settings.CAPTURE_NUMBERS) if captures else "",
    )
    what = f"choose with torch.{'where' if is_where else 'cond'}"
    what += f", and set {settings.CAPTURE_NUMBERS}" if captures else ""
    yield edit_at(site, what, *changes, caveats=caveats, selections=(text,) if is_where else ())


def _branch(site: Site) -> list[ast.stmt]:
    """Return the `if` and, where it returns early, the rest of its block."""
    match statement := site.statement:
        case ast.Assign(_, ast.IfExp(test, then, otherwise)) | ast.Return(ast.IfExp(test, then, otherwise)):
            arms = (type(statement)(**{**vars(statement), "value": value}) for value in (then, otherwise))
            return [ast.copy_location(ast.If(test, [next(arms)], [next(arms)]), statement)]
        case ast.If() if any(isinstance(node, ast.Return) for node in ast.walk(statement)):
            return [statement, *scopes.statements_after(site)]
        case ast.If():
            return [statement]
    return []


def _written_tests(statements: list[ast.stmt]) -> list[ast.expr]:
    return [node.test for statement in statements for node in ast.walk(statement) if isinstance(node, ast.If)]


def _check_variables(site: Site, ends: list[End], returns: bool) -> None:
    """Refuse a branch whose assignments other code can see. The edit drops them, or makes them only at its end."""
    function = scopes.function_of(site)
    assigned = {name for end in ends for name in end.values}
    if outer := assigned & scopes.declared_outside(function):
        raise NotApplicable(f"it assigns {min(outer)}, which is not a variable of its function alone")
    evaluated = [each for end in ends for each in end.evaluated]
    effects.require_builtins(site, *evaluated)
    if (seen := assigned & scopes.captured(function)) and (returns or effects.unknown_calls(*evaluated)):
        raise NotApplicable(f"it assigns {min(seen)}, which an inner function can read")


def _live(site: Site, ends: list[End]) -> list[str]:
    """List the variables that the branch assigns and that are read again."""
    assert site.function and site.statement
    inside = {*ast.walk(site.statement)}
    outside = [node for node in ast.walk(site.function) if node not in inside]
    assigned = list(dict.fromkeys(name for end in ends for name in end.values))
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


def _check_sides(site: Site, ends: list[End], sides: list[list[ast.expr]]) -> None:
    if len({len(side) for side in sides}) > 1:
        raise NotApplicable("its sides return different numbers of values")
    if not all(map(effects.values_in, itertools.chain(*sides))):
        raise NotApplicable("its sides give values that are not tensors")
    if any(hasattr(each, "handlers") for each in site.path):
        raise NotApplicable("it is in a `try` block, which may depend on what a side raises")
    if not all(map(paths.keeps_its_operations, ends, sides)):
        raise NotApplicable("an operation in it would be dropped, repeated or moved")


def _check_no_later_write(site: Site, statements: list[ast.stmt]) -> None:
    assert site.function
    in_loop = any(isinstance(each, ast.For | ast.While) for each in site.path)
    inner = (node for each in site.function.body for node in ast.walk(each) if isinstance(node, _FUNCTIONS))
    deferred = {node for each in inner for node in ast.walk(each)}
    nodes = (node for node in ast.walk(site.function) if isinstance(node, ast.stmt | ast.expr))
    end = statements[-1].end_lineno or 0
    if any(effects.writes(node) for node in nodes if in_loop or node.lineno > end or node in deferred):
        raise NotApplicable("a later write in place could reach a tensor that one side passes on")


def _used_on_one_side(column: tuple[ast.expr, ...]) -> set[str]:
    sources = [effects.gradient_sources(value) for value in column]
    return set.union(*sources) - set.intersection(*sources)


def _only_read_inside(ends: list[End], sides: list[list[ast.expr]]) -> set[str]:
    """Return what the sides and inner tests read without a gradient. `torch.cond` gives a zero one to all it reads."""
    values = list(itertools.chain(*sides))
    read = {name for value in values for name in effects.read_without_gradient(value)}
    read |= {name for end in ends for test in end.tests[1:] for name in effects.values_in(test)}
    return read - {name for value in values for name in effects.gradient_sources(value)}


def _check_gradients(zeroed: set[str], values: list[ast.expr]) -> None:
    if zeroed:
        raise NotApplicable(f"on one of its paths, {min(zeroed)} would get a zero gradient in place of none")
    if effects.unknown_calls(*values):
        raise NotApplicable("torch.cond runs a side again for its gradient, and a call in it may draw random numbers")


def _suits_where(fork: Fork, ends: list[End], columns: list[tuple[ast.expr, ...]]) -> bool:
    if len(columns) > 1 and effects.unknown_calls(fork.test):
        return False  # Each `where` would evaluate the condition.
    if any(len(effects.values_in(column[0])) > 1 and not _have_one_dtype(column) for column in columns):
        return False  # The sides could differ in precision, which `torch.cond` reports.
    is_linear = all(map(_is_linear, itertools.chain(*columns))) and all(map(_have_one_shape, columns))
    return is_linear and all(conditions.can_always_run(test) for end in ends for test in end.tests[1:])


def _is_factor(node: ast.expr) -> bool:
    return (number := conditions.literal_number(node)) is not None and _SMALLEST <= abs(number) <= _LARGEST


def _is_linear(node: ast.expr) -> bool:
    match node:
        case ast.Name() | ast.Attribute(ast.Name("self")):
            return True
        case ast.UnaryOp(ast.USub(), inner):
            return _is_linear(inner)
        case ast.BinOp(left, ast.Add() | ast.Sub(), right):
            return all(conditions.literal_number(each) is not None or _is_linear(each) for each in (left, right))
        case ast.BinOp(left, ast.Mult(), right):
            return any(
                (_is_factor(a) or conditions.literal_number(a) == 0) and _is_linear(b)
                for a, b in ((left, right), (right, left))
            )
        case ast.BinOp(left, ast.Div(), right):
            return _is_factor(right) and _is_linear(left)
    return False


def _have_one_shape(column: tuple[ast.expr, ...]) -> bool:
    return len({frozenset(effects.values_in(value)) for value in column}) == 1


def _have_one_dtype(column: tuple[ast.expr, ...]) -> bool:
    """Say whether linear sides have one dtype for all inputs: each value must meet the same kinds of numbers."""
    return len(set(map(_promotions, column))) == 1


def _promotions(node: ast.expr) -> object:
    """Describe how the dtype of a linear expression follows from those of its values."""
    if (number := conditions.literal_number(node)) is not None:
        return type(number)
    match node:
        case ast.UnaryOp(_, inner):
            return _promotions(inner)
        case ast.BinOp(left, ast.Div()):
            return frozenset((_promotions(left), float))
        case ast.BinOp(left, _, right):
            return frozenset((_promotions(left), _promotions(right)))
    return ast.unparse(node)


def _may_alias(node: ast.expr) -> bool:
    match node:
        case ast.IfExp() | ast.BoolOp() | ast.UnaryOp(ast.UAdd()) | ast.Name() | ast.Attribute() | ast.Subscript():
            return True
    return isinstance(node, ast.Call) and last_name(node.func) in _VIEWS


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
    test = path.test if conditions.needs_its_number(path.test) else conditions.as_tensor(path.test)
    return f"torch.cond({ast.unparse(test)}, lambda: {then}, lambda: {otherwise})"
